"""Batch normalisation's statistics, measured again on faces as they are scored.

Training leaves those of augmented faces, whose contrast and sharpness differ.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from fer_jax.data.batches import Order, read_sharded
from fer_jax.data.packed import FaceSet
from fer_jax.layers.basic import BATCH_AXIS, example_places
from fer_jax.models import Blueprint

BATCHES = 50
"""At BatchNorm's momentum of 0.9, these leave 0.5% of the old statistics."""


@functools.lru_cache(maxsize=32)
def _compiled(blueprint: Blueprint, mesh: jax.sharding.Mesh) -> Callable[[PyTree, Array, np.int32], PyTree]:
    def run(variables: PyTree, pixels: Array, step: Array) -> PyTree:
        views, count = blueprint.preprocessing.test_views(pixels), len(pixels)
        # One view of each face, in turn, so that every batch holds them all.
        chosen = views[(example_places(count) + step) % len(views), jnp.arange(count)]
        x, rngs = blueprint.preprocessing.normalize(chosen), {"dropout": jax.random.key(step)}
        return blueprint.network.apply(variables, x, train=True, rngs=rngs, mutable="batch_stats")[1]

    specs = (jax.P(), jax.P(BATCH_AXIS), jax.P())
    return jax.jit(jax.shard_map(run, mesh=mesh, in_specs=specs, out_specs=jax.P(), check_vma=False))


def refresh(
    blueprint: Blueprint,
    variables: PyTree,
    faces: FaceSet,
    positions: np.ndarray,
    mesh: jax.sharding.Mesh,
    batch_size: int,
    seed: int,
) -> PyTree:
    """The same parameters, with the statistics of the faces at `positions`."""
    run, sharding = _compiled(blueprint, mesh), jax.NamedSharding(mesh, jax.P(BATCH_AXIS))
    for step, batch in enumerate(Order(positions, batch_size, BATCHES, seed).batches(range(BATCHES))):
        changed = run(variables, read_sharded(faces, batch, sharding), np.int32(step))
        variables = {**variables, **jax.block_until_ready(changed)}
    return variables
