"""The shipped model's validation accuracy on FER+ when its box is loose, tight or shifted."""

import sys

import numpy as np
from PIL import Image

import fer_jax
from fer_jax.data import splits
from fer_jax.data.prepare import Job
from fer_jax.data.source import Source


def main() -> None:
    model = fer_jax.load_model()
    faces = Job(Source(sys.argv[1]), model.blueprint.preprocessing.framing).load()
    positions = splits.published(faces)["validation"]
    # FER2013 has nothing beyond its boxes, so their edges are mirrored.
    padded = np.pad(faces.read(positions)[..., 0], ((0, 0), (24, 24), (24, 24)), "reflect")
    print("| box | accuracy |\n|---|---|")
    for scale, shift in ((1, 0), (0.85, 0), (1.15, 0), (1.3, 0), (1, 0.05), (1, 0.1), (1.15, 0.1)):
        low, high = (48 * (1 + shift + side * scale / 2) for side in (-1, 1))
        cuts = [
            Image.fromarray(face).resize((48, 48), Image.Resampling.BILINEAR, (low, low, high, high)) for face in padded
        ]
        right = model.probabilities(np.array(cuts)[..., None]).argmax(-1) == faces.labels[positions]
        print(f"| {scale:.0%} of the size, shifted by {shift:.0%} on both axes | {right.mean():.1%} |")


if __name__ == "__main__":
    main()
