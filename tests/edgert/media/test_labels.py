import pytest

from edgert.media.labels import parse_labels
from planner.errors import InputError
from tests.support.commands import CIRCLE, SHAPE_LABELS, SHAPES, edgert_json, saved

NAMES = {0: "cat", 1: "dog, large", 2: "sea bird"}


@pytest.mark.parametrize(
    "text",
    [
        "cat\ndog, large\nsea bird",
        "\n cat \n\ndog, large\t\n\nsea bird\n\n\n",
        '"cat"\n"dog, large"\n"sea bird"\n',
        "0 cat\n1  dog, large\n2\tsea bird\n",
        "2:sea bird\n0:cat\n1: dog, large\n",
        "1. cat\n2. dog, large\n3. sea bird\n",
        "0 - cat\n1 - dog, large\n2 - sea bird\n",
        '0,cat\n1,"dog, large"\n2,sea bird\n',
        'index,mid,name\n0,/m/1,cat\n1,/m/2,"dog, large"\n2,/m/3,sea bird\n',
        "{0: 'cat',\n 1: 'dog, large',\n 2: 'sea bird'}\n",
        '{\n  "0": "cat",\n  "1": "dog, large",\n  "2": "sea bird"\n}\n',
        "???\ncat\ndog, large\nsea bird\n",
        "0 background\n1 cat\n2 dog, large\n3 sea bird\n",
    ],
)
def test_forms_of_one_list(text):
    assert parse_labels(text, "labels.txt", 3).names == NAMES


@pytest.mark.parametrize(
    "names", [["0", "1", "2"], ["20 km/h", "30 km/h", "50 km/h"], ["1 euro", "2 euro", "5 euro"], ["a", "", "c"]]
)
def test_labels_that_only_look_numbered_or_spaced(names):
    assert parse_labels("\n".join(names), "labels.txt", 3).names == dict(enumerate(names))


def test_numbers_may_leave_gaps():
    assert parse_labels("0 person\n12 sign\n", "labels.txt", 90).names == {0: "person", 12: "sign"}


def test_long_list_may_lack_the_background():
    labels = parse_labels("\n".join(f"kind{number}" for number in range(1_000)), "labels.txt", 1_001)
    assert labels.names[1] == "kind0" and "background" in labels.remark


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\n\n", "no labels"),
        ("cat\ndog", "has 2 labels, but the model has 3"),
        ("Animals\ncat\ndog\nbird", "has 4 labels"),
        ("0 cat\n7 dog", "up to 7"),
        ("0 cat\n1 dog\n1 bird", "number 1 to two"),
    ],
)
def test_lists_that_cannot_be_lined_up_are_refused(text, words):
    with pytest.raises(InputError, match=words):
        parse_labels(text, "labels.txt", 3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_notepad(encoding, tmp_path):
    labels = saved(tmp_path / "labels.txt", SHAPE_LABELS.read_text().replace("\n", "\r\n").encode(encoding))
    found, clean = (edgert_json("run", SHAPES, CIRCLE, "--labels", path)["results"] for path in (labels, SHAPE_LABELS))
    assert found == clean
