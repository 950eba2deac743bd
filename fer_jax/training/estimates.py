"""What can be read off a network that has no training path: class vectors, and Fisher or MAS importance."""

import functools

import jax
import numpy as np
from jaxtyping import Array, PyTree

from fer_jax import importance
from fer_jax.data.packed import FaceSet
from fer_jax.models import Blueprint, Output
from fer_jax.training import devices, scoring
from fer_jax.training.objective import Objective

_IMAGES_PER_CLASS = 8


def class_means(
    blueprint: Blueprint, variables: PyTree, faces: FaceSet, positions: np.ndarray, mesh: jax.sharding.Mesh
) -> np.ndarray:
    """A cosine head's kernel, from a few images of each class. A random head would tear at trained features."""
    ordered = positions[np.argsort(faces.labels[positions], kind="stable")]
    labels = faces.labels[ordered]
    chosen = ordered[np.arange(len(ordered)) - np.searchsorted(labels, labels) < _IMAGES_PER_CLASS]
    vectors = scoring.view_outputs(blueprint, devices.replicate(variables, mesh), faces, chosen, mesh, embedding=True)[
        0
    ]
    sums = np.zeros((len(faces.classes), vectors.shape[1]), np.float32)
    np.add.at(sums, faces.labels[chosen], vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))
    return (sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)).T


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def estimate(source: str, blueprint: Blueprint, objective: Objective, variables: PyTree, examples: PyTree) -> PyTree:
    """The importance of all but the head, in evaluation mode, from (uint8 faces, labels)."""
    body = {name: part for name, part in variables["params"].items() if name != "head"}

    def output(body: PyTree, face: Array) -> Output:
        view = blueprint.preprocessing.test_views(face[None])[0]
        return blueprint.output(variables | {"params": variables["params"] | body}, view)

    if source == "mas":
        return importance.mas(lambda body, face: output(body, face).features["embedding"], body, examples[0])
    return importance.fisher(
        lambda body, pair: objective.ungated(output(body, pair[0]).logits, pair[1][None])[0], body, examples
    )
