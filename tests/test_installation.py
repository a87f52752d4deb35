"""edgert installs outside the checkout, from each kind of source and with or without a compiler, and then works."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import edgert
from tests.support.environment import ROOT, need, program

pytestmark = pytest.mark.skipif(
    not (os.environ.get("CI") or os.environ.get("EDGERT_TEST_INSTALL")),
    reason="downloads packages; set EDGERT_TEST_INSTALL=1",
)

MODEL = ROOT / "examples/shapes.tflite"
MOST_BYTES = 3_000_000


def call(*command, cwd=None, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def python_for(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*pyenv.glob(f"versions/{version}.*/bin/python"), *ROOT.glob(f".cache/python{version}/bin/python")]
    found = found or list(filter(None, [shutil.which(f"python{version}")]))
    need(found, f"Python {version}")
    return found[0]


def checkout(folder):
    """A repository with the tracked files as they stand in the working tree."""
    for name in call(program("git"), "ls-files", "-z", cwd=ROOT).stdout.split("\0")[:-1]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        call("git", *arguments, cwd=folder)
    return folder


def assert_works(folder, version, numpy, source, native, **variables):
    environment = folder / f"python{version}"
    call(python_for(version), "-m", "venv", environment)
    pip = [environment / "bin/python", "-m", "pip", "install", "--no-cache-dir"]
    call(*pip, "--no-compile", numpy, "pyyaml")
    call(*pip, source, **variables)

    command = environment / "bin/edgert"
    plan = json.loads(call(command, "plan", MODEL, "--device", "rpi4.yaml", "--json", cwd=folder).stdout)
    assert plan["arena_bytes"] == edgert.plan(MODEL, device="rpi4").arena_bytes
    picture = np.random.default_rng(0).integers(-128, 128, (1, 32, 32, 3), np.int8)
    np.save(folder / "picture.npy", picture)
    ran = call(command, "run", MODEL, "picture.npy", "-o", "out.npz", cwd=folder)
    (scores,) = np.load(folder / "out.npz").values()
    np.testing.assert_array_equal(scores, edgert.Runner(MODEL).run(picture)[0])
    assert ("numpy backend" in ran.stderr) != native

    (site,) = environment.glob("lib/*/site-packages")
    assert bool(list(site.glob("edgert/backends/native/*.so"))) == native
    assert (site / "edgert/py.typed").exists()
    return [path for name in ("edgert*", "planner") for path in site.glob(f"{name}/**/*") if path.is_file()]


def test_one_wheel_from_the_sdist_serves_every_python(tmp_path):
    call(sys.executable, "-m", "build", "--outdir", tmp_path, checkout(tmp_path / "source"))
    (wheel,) = tmp_path.glob("*-cp311-abi3-*.whl")
    for version, numpy in (("3.11", "numpy==1.24.2"), ("3.13", "numpy>=2")):
        files = assert_works(tmp_path, version, numpy, wheel, native=True)
        assert sum(path.stat().st_size for path in files if path.suffix != ".pyc") < MOST_BYTES
    if (size := sum(path.stat().st_size for path in files)) >= MOST_BYTES:
        pytest.xfail(f"it works, but with the bytecode that pip compiles it takes {size:,} bytes")


def test_from_a_git_url(tmp_path):
    assert_works(tmp_path, "3.12", "numpy>=2", f"git+{checkout(tmp_path / 'source').as_uri()}", native=True)


def test_from_the_sdist_without_a_compiler(tmp_path):
    call(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, checkout(tmp_path / "source"))
    (sdist,) = tmp_path.glob("*.tar.gz")
    assert_works(tmp_path, "3.11", "numpy>=2", sdist, native=False, CC="/no/compiler")
