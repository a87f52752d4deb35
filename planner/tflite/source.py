"""Gets at a model's bytes, and says what a file is when it is not a TFLite model."""

from __future__ import annotations

import mmap
import os
import stat
from typing import Any

from planner import limits
from planner.errors import ModelError
from planner.files import failure_reason
from planner.tflite.schema import IDENTIFIER

_CONVERT = "Convert it with TensorFlow's TFLiteConverter"
_PREFIXES = (
    (
        b"version https://git-lfs",
        "a Git LFS pointer, not the model itself. Run `git lfs pull`, or download the raw file",
    ),
    (b"\x89HDF", f"a Keras model in HDF5 form, not a TFLite model. {_CONVERT}"),
    (b"\x1f\x8b", "a gzip archive. Unpack it, and pass the .tflite file inside"),
    (b"GGUF", "a GGUF model, not a TFLite model. Look for the model's .tflite release"),
    (b"\x93NUMPY", "a numpy array, not a model. Pass the .tflite file first, then its inputs"),
    ((b"\x89PNG", b"\xff\xd8\xff", b"BM"), "a picture, not a model. Pass the .tflite file first, then its inputs"),
    (b"RIFF", "a sound or picture file, not a model. Pass the .tflite file first, then its inputs"),
)


def map_file(path: str | os.PathLike[str]) -> mmap.mmap | bytes:
    """Maps a file read-only, or reads it where the file system cannot map."""
    try:
        # Asked before opening, because opening a pipe waits for a writer.
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            if os.path.exists(os.path.join(path, "saved_model.pb")):
                raise ModelError(f"this is a TensorFlow SavedModel folder, not a TFLite model. {_CONVERT}")
            raise ModelError("this is a folder. Pass the .tflite file itself")
        if not stat.S_ISREG(status.st_mode):
            raise ModelError("this is a pipe or a device, not a regular file. Save the model to a file first")
        _check_size(status.st_size)
        with open(path, "rb") as file:
            try:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            except OSError:
                return file.read(status.st_size)
    except FileNotFoundError:
        raise ModelError("there is no such file. Check the path") from None
    except (OSError, ValueError) as error:
        raise ModelError(f"the file cannot be read: {failure_reason(error)}") from None


def release_pages(mapping: mmap.mmap, start: int, stop: int) -> None:
    """Drops a range of a read-only file mapping from resident memory; it is read again if touched."""
    if hasattr(mmap, "MADV_DONTNEED"):
        start -= start % mmap.PAGESIZE
        mapping.madvise(mmap.MADV_DONTNEED, start, min(stop, len(mapping)) - start)


def immutable_bytes(source: Any) -> bytes:
    """A buffer that the caller could change afterwards is copied, so that what was checked stays true."""
    try:
        view = memoryview(source)
    except (TypeError, ValueError):
        raise ModelError(f"a model is a path or the bytes of a .tflite file, not {type(source).__name__}") from None
    with view:
        _check_size(view.nbytes)
        return source if isinstance(source, bytes) else view.tobytes()


def _check_size(size: int) -> None:
    if size == 0:
        raise ModelError("the file is empty. Download or copy the model again")
    if size > limits.FILE_BYTES:
        raise ModelError(f"the file has {size:,} bytes, past the limit of {limits.FILE_BYTES:,}. Use a smaller model")


def check_format(content: mmap.mmap | bytes) -> None:
    if content[4:8] != IDENTIFIER:
        raise ModelError(f"this is {_identify(content[:4096], content[-4096:])}")


def _identify(head: bytes, tail: bytes) -> str:
    for prefix, verdict in _PREFIXES:
        if head.startswith(prefix):
            return verdict
    # MediaPipe pads the front of its bundles to align the models inside.
    if head.lstrip(b"\0").startswith((b"PK\x03\x04", b"PK\x05\x06")):
        if b"model.weights.h5" in tail:
            return f"a Keras model (a .keras zip archive), not a TFLite model. {_CONVERT}"
        if b"data.pkl" in head + tail:
            return "a PyTorch checkpoint (a zip archive), not a TFLite model. Convert it with litert-torch"
        return "a zip archive, such as a MediaPipe .task bundle. Unzip it, and pass a .tflite file from inside"
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"<"):
        return "an HTML or XML page, not a model. Download the raw file, not the page that shows it"
    if text.startswith(b"{"):
        return "a JSON file, such as a saved plan, not a model. Pass the .tflite file, and a plan with --plan or plan="
    # Protocol buffers have no magic number. Both of these open with a small version number, then differ.
    if head[:1] == b"\x08" and head[2:3] in (b"\x12", b"\x1a", b"\x22", b"\x28", b"\x32", b"\x3a", b"\x42"):
        if head[1] == 1:
            return f"a TensorFlow SavedModel (.pb), not a TFLite model. {_CONVERT}"
        return "an ONNX model, not a TFLite model. Convert it, for example with onnx2tf"
    if head[:1] == b"\n" and (b"Placeholder" in head or b"Const" in head):
        return f"a frozen TensorFlow graph (.pb), not a TFLite model. {_CONVERT}"
    if len(head) < 8:
        return f"a truncated file of {len(head)} bytes. Download or copy the model again"
    return "not a TFLite model: it lacks the identifier TFL3. Pass a .tflite file, or download it again"
