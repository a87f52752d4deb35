"""What test_blas.py runs, each in a process of its own whose OpenBLAS has a pool. It needs only numpy and edgert."""

import itertools
import os
import sys
import threading
import time

import numpy as np

import edgert
from edgert.backends.numpy import blas
from tests.support.models import Builder, constant, single, tensor

POOL = 4
ONE = np.ones(1, np.float32)
SIZE = 384
MATRIX = np.ones((SIZE, SIZE), np.float32)
count = blas._get_count


def probe(threads, action):
    """A runner of one custom operator that calls `action`, and gives the thread count that it then finds."""
    name = f"Probe{id(action)}"

    def function(inputs, options):
        action()
        return [count()]

    edgert.register_operator(name, lambda shapes, options: shapes, function)
    return edgert.Runner(single(name, [tensor((1,))], tensor(()), custom_options=b""), threads=threads, backend="numpy")


class Paused:
    """A run in another thread, which waits inside its operator."""

    def __init__(self, threads):
        inside, self._resume = threading.Event(), threading.Event()
        runner = probe(threads, lambda: (inside.set(), self._resume.wait()))
        self._thread = threading.Thread(target=runner.run, args=[ONE], daemon=True)
        self._thread.start()
        inside.wait()

    def finish(self):
        self._resume.set()
        self._thread.join()


def others_worked(action):
    """Whether any other thread used the CPU. Idle workers spin for a while, so it first waits for them to sleep."""

    def others():
        return time.process_time() - time.thread_time()

    def settled():
        before = None
        while before is None or others() - before > 2e-4:
            before = others()
            time.sleep(0.05)
        return others()

    before = settled()
    for _ in range(20):
        action()
    return settled() - before > 1e-3


def matrix_models():
    weights, image = constant(MATRIX), tensor((1, 24, 16, SIZE))
    filters, strides = constant(MATRIX[:, None, None]), {"stride_w": 1, "stride_h": 1}
    state, bias = tensor((SIZE, SIZE), variable=True), constant(MATRIX[0])
    yield single("FULLY_CONNECTED", [tensor(MATRIX.shape), weights], tensor(()))
    yield single("BATCH_MATMUL", [tensor(MATRIX.shape), tensor(MATRIX.shape)], tensor(()))
    yield single("CONV_2D", [image, filters, bias], tensor(()), **strides)
    yield single("TRANSPOSE_CONV", [constant(image.shape), filters, image], tensor(()), **strides)
    yield single("RNN", [tensor(MATRIX.shape), weights, weights, bias, state], tensor(()))
    yield single("SVDF", [tensor(MATRIX.shape), weights, constant(MATRIX[:, :1]), bias, state], tensor(()), rank=1)


def the_pool_works_only_when_allowed():
    for model in matrix_models():
        for threads in (1, 2):
            runner = edgert.Runner(model, backend="numpy", threads=threads)
            inputs = [np.ones(spec.shape, spec.dtype) for spec in runner.inputs]
            assert others_worked(lambda runner=runner, inputs=inputs: runner.run(*inputs)) == (threads > 1)
    assert others_worked(lambda: MATRIX @ MATRIX)


def constants_are_folded_on_one_thread():
    builder = Builder()
    product = builder.add("BATCH_MATMUL", [constant(MATRIX), constant(MATRIX)], tensor(()))
    model = builder.model([builder.add("ADD", [product, tensor((1,))], tensor(()))])
    assert not others_worked(lambda: edgert.Runner(model, backend="numpy"))
    assert (edgert.Runner(model, backend="numpy").run(ONE)[0] == SIZE + 1).all()


def the_limit_never_raises_the_user_s_count():
    assert [probe(threads, lambda: None).run(ONE)[0] for threads in (1, 2, 9)] == [1, 2, POOL]
    runner = probe(3, lambda: None)
    blas._set_count(2)
    assert (runner.run(ONE)[0], count()) == (2, 2)
    blas._set_count(POOL)


def errors_put_the_count_back():
    for error in (ValueError, KeyboardInterrupt):

        def fail(error=error):
            raise error

        try:
            probe(1, fail).run(ONE)
        except (edgert.ModelError, KeyboardInterrupt):
            assert count() == POOL
        else:
            raise AssertionError("the error was lost")


def ctrl_c_anywhere_puts_the_count_back():
    """Python looks for signals when it enters a function and after it calls C, so each of those is tried in turn."""
    for skipped in itertools.count():
        events = itertools.count()

        def interrupt(frame, event, argument, events=events, skipped=skipped):
            if event in ("call", "c_return") and next(events) == skipped:
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            inside = blas.limited(1, count)
        except KeyboardInterrupt:
            assert count() == POOL, skipped
        else:
            sys.setprofile(None)
            assert inside == 1
            return


def runs_that_overlap_get_the_least_limit():
    for order in itertools.permutations((1, 2, 3)):
        runs = {threads: Paused(threads) for threads in (2, 1, 3)}
        for threads in order:
            assert count() == min(runs)
            runs.pop(threads).finish()
        assert count() == POOL


def no_run_ever_passes_its_limit():
    sys.setswitchinterval(1e-6)
    found = {}

    def work(threads, runner):
        found[threads] = max(runner.run(ONE)[0] for _ in range(2000))

    workers = [threading.Thread(target=work, args=(threads, probe(threads, lambda: None))) for threads in (1, 2, 3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert all(found[threads] <= threads for threads in (1, 2, 3))


def a_forked_child_has_neither_the_limit_nor_the_lock():
    paused, holder = Paused(1), threading.Thread(target=blas._lock.acquire)
    runner = probe(2, lambda: None)
    holder.start()
    holder.join()
    if not (child := os.fork()):
        works = count() == POOL and runner.run(ONE)[0] == 2 and count() == POOL
        os._exit(not (works and (MATRIX @ MATRIX == SIZE).all()))
    assert os.waitpid(child, 0)[1] == 0
    assert count() == 1
    blas._lock = type(blas._lock)()
    paused.finish()
    assert (MATRIX @ MATRIX == SIZE).all()


SCENARIOS = [
    the_pool_works_only_when_allowed,
    constants_are_folded_on_one_thread,
    the_limit_never_raises_the_user_s_count,
    errors_put_the_count_back,
    ctrl_c_anywhere_puts_the_count_back,
    runs_that_overlap_get_the_least_limit,
    no_run_ever_passes_its_limit,
    a_forked_child_has_neither_the_limit_nor_the_lock,
]

if __name__ == "__main__":
    blas._set_count(POOL)
    globals()[sys.argv[1]]()
    assert count() == POOL
