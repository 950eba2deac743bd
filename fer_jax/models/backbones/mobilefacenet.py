"""MobileFaceNet (Chen et al. 2018)."""

from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp
from jaxtyping import Array

from fer_jax.layers import ConvNorm
from fer_jax.layers.basic import Activation
from fer_jax.models.stages import Stages


def _stem(width: int, activation: Activation, x: Array, train: bool) -> Array:
    x = ConvNorm(width, 3, 2, activation, name="full")(x, train=train)
    if activation == "prelu":
        return ConvNorm(width, 3, 1, "prelu", groups=width, name="depthwise")(x, train=train)
    return ConvNorm(width, name="pointwise")(
        ConvNorm(width, 3, groups=width, name="depthwise")(x, train=train), train=train
    )


def _bottleneck(expansion: int, features: int, stride: int, activation: Activation, x: Array, train: bool) -> Array:
    wide = x.shape[-1] * expansion
    y = ConvNorm(wide, activation=activation, name="expand")(x, train=train)
    y = ConvNorm(wide, 3, stride, activation, groups=wide, name="depthwise")(y, train=train)
    y = ConvNorm(features, activation="linear", name="project")(y, train=train)
    return x + y if stride == 1 and x.shape == y.shape else y


def _widen(width: int, activation: Activation, x: Array, train: bool) -> Array:
    return ConvNorm(width, activation=activation, name="expand")(x, train=train)


def _embed(features: int, x: Array, train: bool) -> Array:
    # ArcFace multiplies cosines by 64, which would turn bfloat16's rounding into a quarter of a logit.
    x, (height, width, channels) = x.astype(jnp.float32), x.shape[1:]
    x = ConvNorm(channels, (height, width), 1, "linear", 0, groups=channels, name="depthwise")(x, train=train)
    return ConvNorm(features, activation="linear", name="project")(x, train=train)


def _stages(
    stem: int, groups: Sequence[tuple[int, int, int, int]], last: int, embedding: int, activation: Activation = "prelu"
) -> Stages:
    stages: Stages = {"stem": partial(_stem, stem, activation)}
    for group, (expansion, features, repeats, stride) in enumerate(groups, 1):
        for unit in range(repeats):
            stages[f"group{group}_{unit}"] = partial(
                _bottleneck, expansion, features, 1 if unit else stride, activation
            )
    return stages | {"widen": partial(_widen, last, activation), "embed": partial(_embed, embedding)}


def mobilefacenet(embedding: int = 512, activation: Activation = "prelu") -> Stages:
    """The global depthwise kernel takes the size of the last map: 7x7 at the usual 112 px.

    The "relu6" form is foamliu's, whose stem also has a pointwise layer.
    """
    return _stages(
        64, [(2, 64, 5, 2), (4, 128, 1, 2), (2, 128, 6, 1), (4, 128, 1, 2), (2, 128, 2, 1)], 512, embedding, activation
    )


def tiny() -> Stages:
    """The same design in three narrow bottlenecks, for the demo."""
    return _stages(16, [(2, 32, 2, 2), (2, 64, 1, 2)], 96, 64)
