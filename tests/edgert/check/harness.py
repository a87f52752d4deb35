"""Runs `compare` on small models, with an edgert that can be made wrong on purpose."""

import numpy as np

from edgert.check import compare as comparison
from edgert.check.compare import compare
from edgert.check.inputs import InputMaker, Sample
from edgert.check.layer import LayerCheck
from edgert.check.oracles import peer_oracle
from planner.tflite import read_model
from tests.support.environment import peer


def verdicts(tallies):
    return [tally.verdict for tally in tallies]


def against(ours, theirs, *runs, rounding="tflite", backend="auto", **changes):
    """Compares one model with the peer's results for another. Each of `runs` is a list of inputs."""
    model = read_model(theirs)
    samples = [Sample(f"run {at}", inputs) for at, inputs in enumerate(runs)] or InputMaker(model).samples(2)
    oracle = peer_oracle(peer(rounding), model)._replace(**changes)
    return compare(ours, samples, oracle, rounding=rounding, backend=backend)


def break_kernel(monkeypatch, kind, change, alone=True):
    """Passes the first result of every such operator through `change`: in its model, and if `alone`, in copies too."""
    judge, loader = LayerCheck.judge, comparison.loader

    def changed(found, arrays):
        return [change(arrays[0]), *arrays[1:]] if found == kind else arrays

    def broken_judge(layer, arrays, evidence):
        judge(layer, changed(layer.tally.kind, arrays), evidence)

    def broken_loader(**keywords):
        def load(content):
            run, last = loader(**keywords)(content), read_model(content).graphs[0].operators[-1]
            return lambda inputs: changed(last.kind, run(inputs))

        return load

    monkeypatch.setattr(LayerCheck, "judge", broken_judge)
    if alone:
        monkeypatch.setattr(comparison, "loader", broken_loader)


def nudged(array):
    """With the first element one step off, or for floats 2% of the largest magnitude."""
    result = array.copy()
    if array.dtype.kind == "f":
        result.flat[0] += 0.02 * np.nanmax(np.abs(array))
    else:
        result.flat[0] ^= 1
    return result
