import os

import pytest

from planner.errors import InputError
from planner.files import read_text, write_atomically


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), *(("\ufeff", e) for e in ("utf-8", "utf-16-le", "utf-16-be"))]
)
def test_text_as_editors_save_it(tmp_path, mark, encoding, newline):
    (tmp_path / "f").write_bytes(f"{mark}café{newline}b".encode(encoding))
    assert read_text(tmp_path / "f") == "café\nb"


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\ncaf\xe9", "line 2: .* as UTF-8"), (b"a\0b\0", "zero bytes"), (b"a" * 11, "past the limit")],
)
def test_other_content_is_refused(tmp_path, content, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_text(tmp_path / "f", limit=10)


def test_other_paths_are_refused(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    for name, message in {"": "is a folder", "fifo": "is a pipe", "absent": "No such file"}.items():
        with pytest.raises(InputError, match=message):
            read_text(tmp_path / name)


def test_writing_keeps_links_and_modes(tmp_path):
    write_atomically(tmp_path / "f", b"old")
    (tmp_path / "f").chmod(0o640)
    (tmp_path / "link").symlink_to("f")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "f").read_bytes() == b"new"
    assert (tmp_path / "f").stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(tmp_path)) == ["f", "link"]


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(28, "No space"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch, failure, raised):
    def fail(descriptor):
        raise failure

    (tmp_path / "f").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        write_atomically(tmp_path / "f", b"new")
    assert os.listdir(tmp_path) == ["f"]
    assert (tmp_path / "f").read_bytes() == b"old"


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with open(os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(tmp_path / "fifo", b"new")
        assert reader.read() == b"new"


@pytest.mark.parametrize("name", ["", "absent/f"])
def test_an_unwritable_path_is_named(tmp_path, name):
    with pytest.raises(InputError, match="cannot write"):
        write_atomically(tmp_path / name, b"")
