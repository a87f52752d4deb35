"""Listens to a WAV file for a wake word, with a streaming microWakeWord model such as okay_nabu.

pip install pymicro-features
python examples/wake_word.py okay_nabu.tflite speech.wav
"""

import argparse
import sys
import wave
from collections import deque
from collections.abc import Iterator

import numpy as np
from pymicro_features import MicroFrontend

import edgert

RATE = 16_000
HOP = 160  # samples between rows of features: 10 ms
SMOOTHING = 5  # scores are averaged over this many runs
WARM_UP = 0.3  # seconds; the first scores come from an empty history, and mean nothing


def feature_rows(path: str) -> Iterator[tuple[float, list[float]]]:
    """The time in seconds and 40 spectral features, for every 10 ms of sound."""
    frontend = MicroFrontend()
    with wave.open(path) as sound:
        if (sound.getframerate(), sound.getnchannels(), sound.getsampwidth()) != (RATE, 1, 2):
            sys.exit(f"{path} must be 16 kHz, mono and 16-bit: sox IN.wav -r 16000 -c 1 -b 16 OUT.wav")
        while len(chunk := sound.readframes(HOP)) == 2 * HOP:
            if features := frontend.process_samples(chunk).features:
                yield sound.tell() / RATE, features


def main() -> None:
    parser = argparse.ArgumentParser(description="Listens to a WAV file for a wake word.")
    parser.add_argument("model")
    parser.add_argument("wav")
    parser.add_argument("--threshold", type=float, default=0.9)
    args = parser.parse_args()

    with edgert.Runner(args.model) as runner:
        (features_spec,), (score_spec,) = runner.inputs, runner.outputs
        stored = np.empty(score_spec.shape, score_spec.dtype)
        rows, recent = [], deque([0.0] * SMOOTHING, SMOOTHING)
        highest, awake = 0.0, False
        for seconds, row in feature_rows(args.wav):
            rows.append(row)
            if len(rows) < features_spec.shape[1]:
                continue
            # Each run takes only the new rows. The model keeps what it heard before in its variables.
            runner.run(features_spec.quantize([rows]), out=[stored])
            rows.clear()
            if seconds < WARM_UP:
                continue
            recent.append(score_spec.dequantize(stored).item())
            highest = max(highest, recent[-1])
            was_awake, awake = awake, sum(recent) / SMOOTHING >= args.threshold
            if awake and not was_awake:
                print(f"wake word at {seconds:.2f} s")
    print(f"highest score {highest:.3f}")


if __name__ == "__main__":
    main()
