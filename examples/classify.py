"""Classifies one picture.

python examples/classify.py examples/shapes.tflite examples/circle.png examples/shapes_labels.txt
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import edgert


def main() -> None:
    parser = argparse.ArgumentParser(description="Classifies one picture.")
    parser.add_argument("model", help="takes [1, height, width, 3] and gives one score for each label")
    parser.add_argument("picture")
    parser.add_argument("labels", type=Path, help="one label a line")
    parser.add_argument("--mean", type=float, default=128, help="the model takes (pixel - mean) / std")
    parser.add_argument("--std", type=float, default=128)
    args = parser.parse_args()
    labels = args.labels.read_text("utf-8-sig").splitlines()

    with edgert.Runner(args.model) as runner:
        (picture_spec,), (scores_spec,) = runner.inputs, runner.outputs
        _, height, width, _ = picture_spec.shape
        picture = Image.open(args.picture).convert("RGB").resize((width, height), Image.Resampling.BILINEAR)
        values = (np.asarray(picture, np.float32)[None] - args.mean) / args.std
        (stored,) = runner.run(picture_spec.quantize(values))

    scores = scores_spec.dequantize(stored[0])
    for index in np.argsort(-scores, kind="stable")[:3]:
        print(f"{scores[index]:.3f}  {labels[index]}")


if __name__ == "__main__":
    main()
