"""Cartoon faces, in which identity and expression vary separately. They prove plumbing, never accuracy."""

import functools
import re
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image, ImageDraw

from fer_jax.data.listing import Listing, Sample
from fer_jax.errors import UserError

# Brow slope, brow height, eye opening, mouth curve, mouth opening, mouth width.
EXPRESSIONS = {
    "anger": (7, -2, 3, 0, 0, 9),
    "disgust": (5, -2, 2, -6, 7, 15),
    "fear": (-7, 4, 8, -2, 8, 18),
    "happiness": (0, 1, 4, 10, 5, 19),
    "neutral": (0, 0, 5, 0, 0, 15),
    "sadness": (-7, 0, 4, -9, 0, 15),
    "surprise": (0, 7, 9, 0, 20, 8),
}
_SIDE = 112


def draw(person: int, expression: str, take: int) -> Image.Image:
    """The same arguments always give the same picture."""
    own = np.random.default_rng([0, person])
    chance = np.random.default_rng([1, person, list(EXPRESSIONS).index(expression), take])
    skin, hair, iris = (tuple(own.integers(low, high, 3).tolist()) for low, high in ((130, 256), (0, 160), (0, 140)))
    half_width, fringe, spacing, nose = own.uniform((37, 12, 15, 2), (48, 26, 21, 6))
    slope, lift, opening, curve, gape, width = np.array(EXPRESSIONS[expression]) * chance.uniform(0.85, 1.15, 6)

    image = Image.new("RGB", (_SIDE, _SIDE), tuple(chance.integers(0, 256, 3).tolist()))
    pen = ImageDraw.Draw(image)
    pen.ellipse((52 - half_width, -4, 60 + half_width, 80), hair)
    pen.ellipse((56 - half_width, fringe, 56 + half_width, 112), skin)
    for side in (-1, 1):
        x = 56 + side * spacing
        pen.ellipse((x - 9, 53 - opening, x + 9, 53 + opening), "white", "black")
        pen.ellipse((x - 3, 50, x + 3, 56), iris)
        pen.line((x - side * 10, 40 - lift + slope / 2, x + side * 9, 40 - lift - slope / 2), "black", 3)
    pen.line((56, 60, 56 - nose, 72, 56 + nose, 72), "dimgray", 2)
    across = np.linspace(-1, 1, 9)
    middle, half_gape = 89 + curve * (0.5 - across**2), gape / 2 * np.sqrt(1 - across**2)
    upper, lower = (np.stack([56 + width * across, middle + sign * half_gape], axis=1) for sign in (-1, 1))
    outline = np.concatenate([upper, lower[::-1]]).ravel().tolist()
    pen.polygon(outline, "maroon")
    pen.line(outline, "maroon", 3)
    angle, shift = chance.uniform(-8, 8), chance.uniform(-3, 3, 2).tolist()
    # Pillow's annotation asks for whole pixels, but it takes fractions.
    return image.rotate(angle, Image.Resampling.BILINEAR, translate=cast(tuple[int, int], tuple(shift)))


def read(request: str) -> Listing:
    """`identities` or `expressions`, then optionally a colon and the number of people."""
    match = re.fullmatch(r"(identities|expressions)(?::([1-9]\d{0,5}))?", request)
    if not match:
        raise UserError(f"drawn:{request}: expected drawn:identities or drawn:expressions, then optionally :PEOPLE")
    identities, people = match[1] == "identities", int(match[2] or 100)
    expressions = list(EXPRESSIONS)

    def sample(number: int, take: int) -> Sample:
        # Even and odd numbers keep the people of the two sets apart.
        person, expression = 2 * number + identities, expressions[take % len(expressions)]
        load, subject = functools.partial(draw, person, expression, take), f"person{person:06d}"
        split = "all" if identities else {3: "validation", 4: "test"}.get(number % 5, "train")
        return Sample(f"{subject} {take}", subject if identities else expression, load, split, subject)

    samples = (sample(number, take) for number in range(people) for take in range(10 if identities else 14))
    return Listing("drawn", samples, files=[Path(__file__)], notes=["These faces are drawn, not photographed."])
