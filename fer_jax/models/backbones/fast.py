"""A shallow, wide network that pools early and trains in minutes, after Keller Jordan's CIFAR-10 speed records."""

from functools import partial

from jaxtyping import Array

from fer_jax.layers import BatchNorm, Conv, ops
from fer_jax.models.stages import Stages


def _group(x: Array, train: bool, width: int, residual: bool) -> Array:
    # Pooling before the norm leaves it a quarter of the values.
    x = ops.max_pool(Conv(width, identity=residual, name="conv0")(x), ceil=True)
    y = x = BatchNorm("hard_swish", name="norm0")(x, train=train)
    if not residual:
        return x
    for i in (1, 2):
        y = BatchNorm("hard_swish", name=f"norm{i}")(Conv(width, identity=True, name=f"conv{i}")(y), train=train)
    return x + y


def fast(widths: tuple[int, ...] = (32, 96, 192, 256)) -> Stages:
    """A stem of the first width, and a group of three convolutions for each other. Each halves the map."""
    return {
        f"group{i}" if i else "stem": partial(_group, width=width, residual=i > 0) for i, width in enumerate(widths)
    }
