import gzip
import io
import os
import zipfile

import pytest

from planner import limits
from planner.errors import ModelError
from planner.tflite import read_model


def archive(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        file.writestr(name, "content")
    return buffer.getvalue()


MIX_UPS = {
    "empty": b"",
    "HTML": b"\n\n<!DOCTYPE html><html></html>",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
    "ONNX": b"\x08\x07\x12\x07pytorch\x1a\x032.1",
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(20),
    r"\.keras": archive("model.weights.h5"),
    r"\.task bundle": b"\0\0" + archive("hand.tflite"),
    "gzip": gzip.compress(b"model"),
    "SavedModel": b"\x08\x01\x12\xa3\x05\n\x10serve",
    "saved plan": b'{"version": 1}',
    "lacks the identifier": bytes(64),
}


@pytest.mark.parametrize("message", MIX_UPS)
def test_mix_ups_are_named(message, tmp_path):
    (tmp_path / "m.tflite").write_bytes(MIX_UPS[message])
    for source in (tmp_path / "m.tflite", MIX_UPS[message]):
        with pytest.raises(ModelError, match=f"(this|the file) is .*{message}"):
            read_model(source)


def test_paths_that_are_not_files(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved/saved_model.pb").touch()
    cases = {"": "is a folder", "fifo": "a pipe", "saved": "SavedModel folder", "absent": "no such", "a\0b": "be read"}
    for name, message in cases.items():
        with pytest.raises(ModelError, match=message):
            read_model(tmp_path / name)
    with pytest.raises(ModelError, match="not int"):
        read_model(3)


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(ModelError, match="past the limit"):
        read_model(tmp_path / "huge")
