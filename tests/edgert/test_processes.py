"""Forks beside busy threads, plans that go to other processes, and imports."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import edgert
from tests.support.environment import ROOT
from tests.support.models import random_inputs, single, tensor
from tests.support.networks import residual_network

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

MODEL = residual_network(2, 16)
(IMAGE,) = random_inputs(np.random.default_rng(0), [tensor((1, 16, 16, 8), "int8")])


def in_child(check):
    """Whether a forked child finds `check()` true. A child that hangs is ended by its alarm."""
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


def fork_while_held(work, check):
    """Forks while another thread is inside `work(pause)`, at its call of `pause`."""
    paused, forked, parent = threading.Event(), threading.Event(), os.getpid()

    def pause(*arguments):
        if os.getpid() == parent:
            paused.set()
            forked.wait()

    thread = threading.Thread(target=work, args=(pause,))
    thread.start()
    try:
        assert paused.wait(60)
        assert in_child(check)
    finally:
        forked.set()
        thread.join()


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_a_child_runs_a_model_that_another_thread_was_running(backend):
    runner = edgert.Runner(MODEL, backend=backend)
    (expected,) = runner.run(IMAGE)
    fork_while_held(lambda pause: runner.run(IMAGE, debug=pause), lambda: (runner.run(IMAGE)[0] == expected).all())


def test_a_child_loads_a_model_that_another_thread_was_loading():
    model, pauses = single("Slow", [tensor((2,))], tensor((2,)), custom_options=b""), []
    edgert.register_operator("Slow", lambda shapes, options: pauses[0]() or shapes, lambda inputs, options: inputs)

    def load(pause):
        pauses.append(pause)
        edgert.Runner(model)

    fork_while_held(load, lambda: edgert.Runner(model).run([1, 2])[0].tolist() == [1, 2])


def test_a_child_imports_a_module_that_another_thread_was_importing(tmp_path, monkeypatch):
    (tmp_path / "slow_module.py").write_text("import sys\nsys.pause()\nDONE = True")
    monkeypatch.syspath_prepend(tmp_path)
    edgert.Runner(MODEL)

    def load(pause):
        monkeypatch.setattr(sys, "pause", pause, raising=False)
        __import__("slow_module")

    fork_while_held(load, lambda: __import__("slow_module").DONE)


def test_forks_at_any_moment_of_native_runs_and_loads():
    runner, done = edgert.Runner(MODEL, threads=2), threading.Event()
    (expected,) = runner.run(IMAGE)

    def repeat(work):
        while not done.is_set():
            work()

    def check():
        results = (runner.run(IMAGE), runner.submit(IMAGE).result(), edgert.Runner(MODEL, goal="memory").run(IMAGE))
        return all((result == expected).all() for (result,) in results)

    jobs = (
        lambda: runner.run(IMAGE),
        lambda: runner.submit(IMAGE).result(),
        lambda: edgert.Runner(MODEL, goal="memory"),
    )
    threads = [threading.Thread(target=repeat, args=(job,)) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        assert all(in_child(check) for _ in range(15))
    finally:
        done.set()
        for thread in threads:
            thread.join()


def run_with(plan):
    runner = edgert.Runner(MODEL, plan=plan)
    return runner.plan, runner.run(IMAGE)[0]


def test_a_plan_goes_to_a_worker_process_and_back(tmp_path):
    plan = edgert.plan(MODEL, device="rpi4", goal="memory", rounding="litert")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        returned, result = pool.submit(run_with, plan).result()
    np.testing.assert_array_equal(result, run_with(plan)[1])
    for name, each in (("sent", plan), ("returned", returned)):
        each.save(tmp_path / name)
    assert (tmp_path / "returned").read_bytes() == (tmp_path / "sent").read_bytes()
    assert repr(returned) == repr(plan) and returned.bound_bytes == plan.bound_bytes


def test_a_plan_for_a_microcontroller_pickles():
    plan = edgert.plan(MODEL, device="rp2350")
    assert pickle.loads(pickle.dumps(plan)).arena_bytes == plan.arena_bytes


@pytest.mark.parametrize("path", ["planner.py", "planner/__init__.py"])
@pytest.mark.parametrize("program", ["import edgert", "import planner, edgert.interpreter"])
def test_a_module_that_hides_the_planner_is_named(path, program, tmp_path):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).touch()
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert f"ImportError: {tmp_path / path} hides edgert's own package" in done.stderr
