"""A sheet for each picture: its faces down, and each model's Grad-CAM across."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageOps

from fer_jax.faces import frame
from fer_jax.framing import Framing
from fer_jax.inference import gradcam
from fer_jax.inference.predictor import Cut, Predictor
from fer_jax.reports import plots

MOST_FACES = 12
_SHOWN = Framing(256)


class Column(NamedTuple):
    name: str
    model: Predictor
    stage: str


def _panel(image: Image.Image, cut: Cut, column: Column, label: str) -> plots.Panel:
    model, spec = column.model, column.model.blueprint.preprocessing
    cut = model.cut_face(image, cut.face) if cut.face else model.cut(image, cropped=True)[0]
    (answer,) = model.answer([cut])
    label = label or answer.label
    (heat,) = gradcam.heat_maps(model, cut.pixels[None], [label], column.stage)
    seen = ImageOps.crop(frame(image, cut.face, _SHOWN), round(_SHOWN.size * (1 - spec.side / spec.size) / 2))
    return plots.Panel(seen.convert("L"), f"{label} {answer.probabilities[label]:.0%}", heat)


def sheet(path: Path, image: Image.Image, cuts: Sequence[Cut], columns: Sequence[Column], label: str = "") -> None:
    """`label` is the class to explain; by default each model's own answer."""
    rows = [
        [plots.Panel(frame(image, cut.face, _SHOWN), f"face {i}"), *(_panel(image, cut, c, label) for c in columns)]
        for i, cut in enumerate(cuts)
    ]
    plots.heat_sheet(path, ["", *(f"{column.name}\n{column.stage}" for column in columns)], rows)
