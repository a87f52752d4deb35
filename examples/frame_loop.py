"""Classifies a camera's frames over two reused buffers: one is filled while the model reads the other.

python examples/frame_loop.py
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import edgert

HERE = Path(__file__).parent
FRAMES = 90


def capture(number: int, frame: NDArray[np.int8]) -> None:
    """Stands in for a camera. It films a swaying shape: a circle, then a square, then a cross."""
    y, x = np.abs(np.indices(frame.shape[1:3]) - np.array([15.5, 15.5 + 3 * np.sin(number / 5)])[:, None, None])
    far, near = np.maximum(x, y), np.minimum(x, y)
    shapes = (np.hypot(x, y) < 10, far < 9, (far < 11) & (near < 3))
    frame[0] = -90
    frame[0, shapes[number * len(shapes) // FRAMES]] = (110, 40, -60)


def main() -> None:
    labels = (HERE / "shapes_labels.txt").read_text().splitlines()
    with edgert.Runner(HERE / "shapes.tflite", goal="memory") as runner, ThreadPoolExecutor(1) as camera:
        frames = [np.empty(runner.inputs[0].shape, np.int8) for _ in range(2)]
        scores = np.empty(runner.outputs[0].shape, np.int8)
        seen = None
        filling = camera.submit(capture, 0, frames[0])
        for number in range(FRAMES):
            filling.result()
            if number + 1 < FRAMES:
                filling = camera.submit(capture, number + 1, frames[(number + 1) % 2])
            # The frame is read where it lies and the scores are written in place: nothing is copied.
            runner.run(frames[number % 2], out=[scores])
            label = labels[scores.argmax()]
            if label != seen:
                print(f"frame {number}: {label}")
                seen = label
        print(f"{FRAMES} frames in an arena of {runner.plan.arena_bytes:,} bytes")


if __name__ == "__main__":
    main()
