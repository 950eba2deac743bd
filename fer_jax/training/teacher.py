"""Distillation: a finished model that sees the student's augmented faces."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from fer_jax.errors import UserError
from fer_jax.models import Blueprint, Preprocessing, folder


class Teacher(NamedTuple):
    """The part that a compiled step depends on."""

    blueprint: Blueprint
    columns: tuple[int, ...]
    """The teacher's number for each of the student's classes."""

    def logits(self, variables: PyTree, pixels: Array, precision: str) -> Array:
        spec = self.blueprint.preprocessing
        if pixels.shape[-1] > spec.channels:
            pixels = pixels @ jnp.array([[0.299], [0.587], [0.114]])
        pixels = jax.image.resize(pixels, (len(pixels), spec.side, spec.side, pixels.shape[-1]), "linear")
        return self.blueprint.output(variables, pixels, precision).logits[:, self.columns]


def load(path: str, classes: tuple[str, ...], student: Preprocessing) -> tuple[Teacher, PyTree]:
    model = folder.load(path)
    if missing := [name for name in classes if name not in model.classes]:
        raise UserError(f"loss.teacher: {path} does not know the classes {', '.join(missing[:12])}")
    if model.blueprint.preprocessing.equalize != student.equalize:
        raise UserError(f"loss.teacher: {path} needs input.equalize={not student.equalize}")
    return Teacher(model.blueprint, tuple(map(model.classes.index, classes))), model.variables
