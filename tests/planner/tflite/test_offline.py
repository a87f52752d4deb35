import io
import struct
import zipfile

import numpy as np
import pytest

from planner.errors import InputError, ModelError
from planner.tflite import read_model, with_offline_plan
from planner.tflite.encoder import InTail, Scalar, encode
from planner.tflite.metadata import read_metadata
from tests.planner.tflite.samples import (
    dense_layer,
    edited,
    every_feature,
    run_on_micro,
    with_weights_after_the_flatbuffer,
)
from tests.support.environment import model_path, peer

NAME = "OfflineMemoryAllocation"


def unplanned(model):
    return [[-1] * len(graph.tensors) for graph in model.graphs]


def test_a_new_plan_replaces_the_old_and_other_metadata_stays():
    model = read_model(every_feature())
    model = read_model(with_offline_plan(model, unplanned(model)))
    first, _ = unplanned(model)
    content = with_offline_plan(model, [first, [0, 16]])
    planned = read_model(content)
    assert np.frombuffer(planned.metadata[NAME], "<i4").tolist() == [1, 2, len(first) + 2, *first, 0, 16]
    assert bytes(planned.metadata["note"]) == b"hello"
    assert planned.signatures == model.signatures


def test_embedded_files_survive():
    model = read_model(model_path("wide/ssd_mobilenet_v1"))
    assert read_metadata(read_model(with_offline_plan(model, unplanned(model)))) == read_metadata(model)


@pytest.mark.parametrize("content", [dense_layer(), with_weights_after_the_flatbuffer(4096)], ids=["inside", "after"])
def test_the_peer_runs_the_result(content):
    runs = [[np.array([[1, -2, 3, 4]], np.int8)]]
    planned = with_offline_plan(read_model(content), [[0, 16, -1, -1]])
    np.testing.assert_equal(peer("litert").run(planned, runs), peer("litert").run(dense_layer(), runs))


def test_data_after_the_flatbuffer_moves_into_it():
    inputs = [np.array([[1, -2, 3, 4]], np.int8)]
    planned = with_offline_plan(read_model(with_weights_after_the_flatbuffer(4096)), [[0, 16, -1, -1]])
    np.testing.assert_equal(run_on_micro(planned, inputs), run_on_micro(dense_layer(), inputs))

    options = read_model(every_feature()).graphs[0].operators[0].custom_options
    outside = {"customOptions": None, "largeCustomOptionsOffset": 4096, "largeCustomOptionsSize": len(options)}
    content = edited(every_feature(), lambda tree: tree.subgraphs[0].operators[0], **outside)
    model = read_model(content.ljust(4096, b"\0") + options)
    planned = with_offline_plan(model, unplanned(model))
    assert read_model(planned).graphs[0].operators[0].custom_options == options
    assert planned.count(options) == 1 and not planned.endswith(options)


@pytest.mark.parametrize("concatenated", [False, True])
@pytest.mark.parametrize("content", [dense_layer(), with_weights_after_the_flatbuffer(4096)], ids=["inside", "after"])
def test_an_appended_zip_has_the_right_offsets(content, concatenated):
    """Python's reader corrects wrong offsets silently, and others do not."""
    file = io.BytesIO(b"" if concatenated else content)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
        archive.writestr("more.txt", "x" * 999, zipfile.ZIP_DEFLATED)
        archive.comment = b"a comment"
    planned = with_offline_plan(read_model(content * concatenated + file.getvalue()), [[0, 16, -1, -1]])
    (directory,) = struct.unpack_from("<I", planned, planned.rindex(b"PK\5\6") + 16)
    assert planned.startswith(b"PK\1\2", directory)
    with zipfile.ZipFile(io.BytesIO(planned)) as archive:
        assert [archive.read(name) for name in archive.namelist()] == [b"cat\ndog\n", b"x" * 999]


def test_tflite_micro_follows_the_plan():
    inputs = [np.array([[1, -2, 3, 4]], np.int8)]
    far_apart = with_offline_plan(read_model(dense_layer()), [[0, 65536, -1, -1]])
    np.testing.assert_equal(run_on_micro(far_apart, inputs), run_on_micro(dense_layer(), inputs, 32768))
    with pytest.raises(RuntimeError):
        run_on_micro(far_apart, inputs, 32768)


@pytest.mark.parametrize("offsets", [[], [[0, 16]], [[0, 8, -1, -1]], [[0, -2, -1, -1]]])
def test_wrong_offsets_are_refused(offsets):
    with pytest.raises(InputError, match="offline plan"):
        with_offline_plan(read_model(dense_layer()), offsets)


@pytest.mark.parametrize("damage", [{5: InTail(2**32 - 100)}, {4: [{}, InTail(2**32 - 100)]}])
def test_damage_in_a_part_that_the_reader_passes_over_is_refused(damage):
    model = read_model(encode({0: Scalar("I", 3), 2: [{}], **damage}, b"TFL3"))
    with pytest.raises(ModelError, match="damaged"):
        with_offline_plan(model, [[]])
