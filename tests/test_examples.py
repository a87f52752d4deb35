"""The example programs, and the model that they use."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import edgert
from scripts import make_demo_model
from tests.support.commands import CIRCLE, SHAPE_LABELS, SHAPES
from tests.support.environment import ROOT, model_path, need, program


def lines_of(script, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.check_output([sys.executable, ROOT / script, *arguments], env=environment, text=True).splitlines()


def test_classify():
    assert lines_of("examples/classify.py", SHAPES, CIRCLE, SHAPE_LABELS)[0].endswith("circle")


def test_frame_loop():
    assert lines_of("examples/frame_loop.py")[:-1] == ["frame 0: circle", "frame 30: square", "frame 60: cross"]


@pytest.mark.parametrize(("phrase", "wakes"), [("okay nabu", True), ("what is the weather like today", False)])
def test_wake_word(phrase, wakes, tmp_path):
    need(find_spec("pymicro_features"), "pymicro-features")
    spoken, sound = tmp_path / "spoken.wav", tmp_path / "sound.wav"
    subprocess.run([program("espeak-ng"), "-w", spoken, phrase], check=True)
    subprocess.run([program("sox"), "-D", spoken, "-r", "16000", sound, "pad", "1", "1"], check=True)
    *alarms, last = lines_of("examples/wake_word.py", model_path("wide/okay_nabu"), sound)
    stored = round(float(last.split()[-1]) * 256)
    assert len(alarms) == wakes and (stored >= 250 if wakes else stored <= 1)


def accuracy(model):
    rng = np.random.default_rng(99)
    labels = rng.integers(len(make_demo_model.LABELS), size=200)
    pictures = make_demo_model.centred(make_demo_model.draw(rng, labels))
    with edgert.Runner(model) as runner:
        return np.mean([runner.run(picture[None])[0].argmax() for picture in pictures] == labels)


def test_shipped_model_is_trained():
    assert accuracy(SHAPES) > 0.98


def test_a_short_training_beats_chance(tmp_path):
    lines_of("scripts/make_demo_model.py", "--steps", "300", "-o", tmp_path)
    assert accuracy(tmp_path / "shapes.tflite") > 0.4
    assert (tmp_path / "shapes_labels.txt").read_bytes() == SHAPE_LABELS.read_bytes()
