"""Paper 4's branch-assisted learning, around any staged backbone."""

import itertools
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from fer_jax.layers import DCWA, BatchNorm, ConvNorm, FeatureMapping, Pyramid
from fer_jax.models.stages import Backbone, Features, Stage


class Parts(NamedTuple):
    main: bool
    branch: bool
    fusion: str
    dcwa: bool


VARIANTS = {
    "dcwa": Parts(main=True, branch=False, fusion="", dcwa=True),
    "alone": Parts(main=False, branch=True, fusion="", dcwa=False),
    "mapping": Parts(main=True, branch=True, fusion="mask", dcwa=False),
    "concat": Parts(main=True, branch=True, fusion="concat", dcwa=False),
    "full": Parts(main=True, branch=True, fusion="mask", dcwa=True),
}
"""Table 6's rows after the bare backbone: +DCWA, B10, +B10+FM, +B10+TFF and +BAL."""

PARTITIONS = {"resnet50": (1, 2, 2, 2, 2, 2, 2, 1, 1, 1), "inception_v3": (1, 2, 1, 2, 2, 1, 1, 1)}
"""Stages per block, after the first stage. Elsewhere each stage is a block."""


def pool_to(x: Array, height: int, width: int) -> Array:
    """Adaptive average pooling, with PyTorch's bins."""
    if x.shape[1] % height == 0 and x.shape[2] % width == 0:
        return x.reshape(-1, height, x.shape[1] // height, width, x.shape[2] // width, x.shape[3]).mean((2, 4))

    def bins(old: int, new: int) -> Array:
        edges, places = np.arange(new + 1)[:, None] * old / new, np.arange(old)
        inside = (places >= np.floor(edges[:-1])) & (places < np.ceil(edges[1:]))
        return jnp.asarray(inside / inside.sum(1, keepdims=True), x.dtype)

    return jnp.einsum("ih,nhwc,jw->nijc", bins(x.shape[1], height), x, bins(x.shape[2], width))


class _Coupling(nn.Module):
    """One block's share of the branch: a pyramid block, and the ways in which it reaches the main path."""

    parts: Parts
    features: int
    sigmoid_mask: bool
    norm: bool

    @nn.compact
    def __call__(self, x: Array, guide: Array, *, train: bool) -> tuple[Array, Array]:
        if self.parts.branch:
            guide = Pyramid(self.features, name="pyramid")(pool_to(guide, *x.shape[1:3]))
            guide = BatchNorm(name="norm")(guide, train=train) if self.norm else guide
        if self.parts.fusion == "mask":
            x = FeatureMapping(self.sigmoid_mask, name="mapping")(x, guide)
        if self.parts.fusion == "concat":
            x = ConvNorm(x.shape[-1], name="fuse")(jnp.concatenate([x, guide], axis=-1), train=train)
        return DCWA(norm=self.norm, name="dcwa")(x, train=train) if self.parts.dcwa else x, guide


class Branch(nn.Module):
    """Runs `backbone` with a branch of pyramid blocks beside it. The branch's last maps are the feature "branch".

    Attributes:
        variant: A key of `VARIANTS`.
        blocks: How many stages each block has, counted from the second stage. Empty means one each.
        features: The width of each dilated convolution.
        sigmoid_mask: Whether the mask passes through a sigmoid.
        own_stem: The branch starts from its own copy of the first stage, and not from the image.
        norm: BatchNorm after each pyramid block and in DCWA. Without it the image fades out of the branch, whose
            sigmoids shrink it in every block, and the masks are constants.
    """

    variant: str = "full"
    blocks: tuple[int, ...] = ()
    features: int = 16
    sigmoid_mask: bool = True
    own_stem: bool = False
    norm: bool = True

    @nn.compact
    def __call__(self, backbone: Backbone, images: Array, *, train: bool) -> Features:
        parts = VARIANTS[self.variant]
        names = [name for name, _ in backbone.stages[1:]]
        blocks = self.blocks or (1,) * len(names)
        if sum(blocks) != len(names) or min(blocks) < 1:
            raise ValueError(f"the blocks {blocks} do not divide the {len(names)} stages after the first")
        firsts = [names[i] for i in itertools.accumulate(blocks[:-1], initial=0)]
        couplings = {name: _Coupling(parts, self.features, self.sigmoid_mask, self.norm, name=name) for name in firsts}
        guide = images
        if self.own_stem and parts.branch:
            guide = Stage(backbone.stages[0][1], name="stem")(images, train=train)

        def couple(name: str, x: Array) -> Array:
            nonlocal guide
            if name in couplings:
                x, guide = couplings[name](x, guide, train=train)
            return x

        if parts.main:
            features = backbone(images, train=train, before=couple)
        else:
            # The branch alone keeps the map sizes that it has beside the backbone.
            features, shapes = {}, backbone.output_shapes(images)
            for name, shape in zip(names, shapes, strict=False):
                couple(name, jnp.zeros(shape))
        return features | {"branch": guide} if parts.branch else features
