"""Whatever is wrong with the cache's folder or its files costs only time."""

import os
import shutil
import stat

import numpy as np
import pytest

import edgert
from edgert.runtime import cache
from tests.edgert.cache.starts import INTERPRETER, begin, finish, here, in_new_process
from tests.support.commands import SHAPES, edgert_command, edgert_json, refusal, saved
from tests.support.environment import need
from tests.support.models import constant, single, tensor
from tests.support.networks import residual_network

MODEL = residual_network(2, 16)


def flip(path, rng):
    content = bytearray(path.read_bytes())
    content[rng.integers(len(content))] ^= 1 << int(rng.integers(8))
    replace(path, content)


def replace(path, content):
    path.unlink()
    path.write_bytes(content)


def make_pipe(path, rng):
    path.unlink()
    os.mkfifo(path)


DAMAGE = {
    "a flipped bit": flip,
    "cut short": lambda path, rng: replace(path, path.read_bytes()[: rng.integers(path.stat().st_size)]),
    "empty": lambda path, rng: replace(path, b""),
    "zeros": lambda path, rng: replace(path, bytes(path.stat().st_size)),
    "longer": lambda path, rng: replace(path, path.read_bytes() + b"x"),
    "another entry": lambda path, rng: replace(path, next(p for p in path.parent.iterdir() if p != path).read_bytes()),
    "missing": lambda path, rng: path.unlink(),
    "a pipe": make_pipe,
    "writable by others": lambda path, rng: path.chmod(0o666),
    "a link": lambda path, rng: path.symlink_to(shutil.move(path, path.parent.parent)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_misses_and_is_mended(damage, folder):
    here(MODEL)
    smallest, *others = sorted(folder.iterdir(), key=lambda path: path.stat().st_size)
    assert len(others) == 2
    for seed, path in enumerate([*others, smallest]):
        DAMAGE[damage](path, np.random.default_rng(seed))
        # The smallest describes the model's inputs and outputs, which takes reading the model but no plan.
        assert [here(MODEL).is_hit for _ in range(2)] == [path == smallest, True]
        assert path.lstat().st_mode == stat.S_IFREG | 0o600


def test_a_folder_that_others_can_write_to_is_neither_read_nor_written(folder):
    here(MODEL)
    before = sorted(folder.iterdir())
    folder.chmod(0o1777)
    assert not here(MODEL).is_hit and not here(MODEL, goal="memory").is_hit
    assert sorted(folder.iterdir()) == before
    assert "other users can write" in refusal("cache")


@pytest.mark.parametrize("pattern", ["*.entry", "*.weights", ""])
def test_what_another_user_owns_is_not_used(pattern, folder):
    need(os.geteuid() == 0, "root, to give a file away")
    here(MODEL)
    for path in folder.glob(pattern) if pattern else [folder]:
        os.chown(path, 12345, -1)
    assert not here(MODEL).is_hit


def test_only_those_who_can_read_the_model_can_read_its_weights(folder, tmp_path):
    saved(tmp_path / "private.tflite", MODEL).chmod(0o600)
    here(tmp_path / "private.tflite")
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}


def test_a_full_disk_leaves_no_partial_file(folder):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); sys.dont_write_bytecode = True"
    full = in_new_process(limit + INTERPRETER)
    assert {path.suffix for path in folder.iterdir()} <= {".entry"}
    assert [in_new_process() for _ in range(2)] == [full, full._replace(is_hit=True)]


@pytest.mark.parametrize("name", ["file", "file/below", "/proc/edgert", "/proc"])
def test_a_folder_that_cannot_be_written(name, tmp_path, monkeypatch):
    saved(tmp_path / "file", b"")
    monkeypatch.setenv("EDGERT_CACHE", str(tmp_path / name))
    assert [here(MODEL).is_hit for _ in range(2)] == [False, False]
    assert "cannot be used" in refusal("cache", "fill", SHAPES)


def test_where_it_lives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for value in ("", "off"):
        monkeypatch.setenv("EDGERT_CACHE", value)
        assert [here(MODEL).is_hit for _ in range(2)] == [False, False]
    assert not list(tmp_path.iterdir())
    monkeypatch.delenv("EDGERT_CACHE")
    (tmp_path / "home").mkdir()
    here(MODEL)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
    here(MODEL)
    assert {path.parent for path in tmp_path.rglob("*.weights")} == {
        tmp_path / "home/.cache/edgert",
        tmp_path / "caches/edgert",
    }


def test_processes_that_start_at_once(folder):
    starts = [finish(process) for process in [begin() for _ in range(4)]]
    assert {start.result for start in starts} == {in_new_process(EDGERT_CACHE="off").result}
    assert sorted(path.suffix for path in folder.iterdir()) == [".entry", ".entry", ".weights"]
    assert in_new_process().is_hit


def large(seed):
    weights = constant(np.random.default_rng(seed).standard_normal((256, 256)).astype(np.float32))
    return single("FULLY_CONNECTED", [tensor((1, 256)), weights, None], tensor((1, 256)))


def test_its_size_is_bounded_and_the_unused_go_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 1_300_000)
    here(large(0))
    for seed in range(1, 8):
        for path in folder.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 2 * 24 * 3600))
        assert here(large(0)).is_hit
        here(large(seed))
        assert sum(path.stat().st_size for path in folder.iterdir()) <= cache.MOST_BYTES
    assert here(large(7)).is_hit and not here(large(1)).is_hit


def test_weights_past_the_bound_are_not_stored(folder, monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "MOST_BYTES", 400_000)
    assert not here(large(0)).is_hit and not list(folder.glob("*.weights"))
    (plan,) = edgert_json("cache", "fill", saved(tmp_path / "large.tflite", large(0)))["plans"]
    assert plan["weights_bytes"] is None


def test_the_command_fills_lists_and_clears(folder):
    assert edgert_json("cache")["plans"] == [] and not folder.exists()
    (plan,) = edgert_json("cache", "fill", SHAPES, "--goal", "memory", "--budget", "1M")["plans"]
    assert (plan["model"], plan["arena_bytes"]) == (SHAPES.name, edgert.plan(SHAPES, goal="memory").arena_bytes)
    assert here(SHAPES, goal="memory", budget="1M").is_hit
    assert "shapes.tflite  [1,32,32,3]" in edgert_command("cache", "list").out
    saved(folder / "notes.entry", b"the user's own")
    assert edgert_json("cache", "clear")["bytes"] == 0
    assert [path.name for path in folder.iterdir()] == ["notes.entry"]


def test_the_command_refuses_what_it_cannot_do(monkeypatch):
    assert "needs at least one model" in refusal("cache", "fill")
    assert "takes no models" in refusal("cache", "clear", SHAPES)
    monkeypatch.setenv("EDGERT_CACHE", "off")
    assert "cache is off" in refusal("cache", "fill", SHAPES)
    assert "cache is off" in edgert_command("cache").out
