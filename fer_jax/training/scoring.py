"""Running a model over part of a set, every image exactly once, on any number of devices."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array, PyTree

from fer_jax.data import splits
from fer_jax.data.batches import read_sharded
from fer_jax.data.packed import FaceSet
from fer_jax.layers import BATCH_AXIS
from fer_jax.models import Blueprint
from fer_jax.models.folder import finite_outputs
from fer_jax.progress import Progress
from fer_jax.reports.metrics import Scores


@functools.lru_cache(maxsize=32)
def _compiled(blueprint: Blueprint, mesh: jax.sharding.Mesh, embedding: bool) -> Callable[[PyTree, Array], Array]:
    def run(variables: PyTree, pixels: Array) -> Array:
        return jax.lax.all_gather(blueprint.view_outputs(variables, pixels, embedding), BATCH_AXIS, axis=1, tiled=True)

    specs = (jax.P(), jax.P(BATCH_AXIS))
    return jax.jit(jax.shard_map(run, mesh=mesh, in_specs=specs, out_specs=jax.P(), check_vma=False))


def view_outputs(
    blueprint: Blueprint,
    variables: PyTree,
    faces: FaceSet,
    positions: np.ndarray,
    mesh: jax.sharding.Mesh,
    embedding: bool = False,
) -> np.ndarray:
    """Logits or embeddings as [views, positions, values]. `variables` are on every device of the mesh."""
    batch_size = mesh.size * blueprint.preprocessing.batch_size
    run, sharding = _compiled(blueprint, mesh, embedding), jax.NamedSharding(mesh, jax.P(BATCH_AXIS))

    outputs: list[Array | np.ndarray] = []
    with Progress("scoring", len(positions)) as progress:
        for batch in np.pad(positions, (0, -len(positions) % batch_size), "edge").reshape(-1, batch_size):
            outputs.append(run(variables, read_sharded(faces, batch, sharding)))
            # Fetching the batch before keeps one in flight.
            if len(outputs) > 1:
                outputs[-2] = np.asarray(outputs[-2])
                progress.advance(batch_size)
    return finite_outputs(np.concatenate(outputs, axis=1)[:, : len(positions)])


def score(
    blueprint: Blueprint,
    variables: PyTree,
    faces: FaceSet,
    positions: np.ndarray,
    mesh: jax.sharding.Mesh,
    trained_on: set[str] | None = None,
) -> Scores:
    """Probabilities beside labels, both in the model's classes. `trained_on` holds content hashes."""
    logits = view_outputs(blueprint, variables, faces, positions, mesh)
    mean = logits.mean(0)
    weights = np.exp(mean - mean.max(-1, keepdims=True))
    numbers = {name: number for number, name in enumerate(blueprint.classes)}
    return Scores(
        positions,
        labels=np.array([numbers[faces.rows[i].label] for i in positions]),
        probabilities=weights / weights.sum(-1, keepdims=True),
        copied=None if trained_on is None else splits.copied(faces, positions, trained_on),
        single_view=logits[0].argmax(-1) if len(logits) > 1 else None,
    )
