"""Muon for convolution kernels, each held at the norm that it starts with, and Adam for all other parameters."""

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, PyTree


def _at_constant_norm(rate: ArrayLike) -> optax.GradientTransformation:
    """Turns each kernel by about `rate` radians. One rate then suits any layer, fresh or trained, without decay."""

    def turn(direction: Array, kernel: Array) -> Array:
        norm = jnp.linalg.norm(kernel)
        moved = kernel - rate * norm / (jnp.linalg.norm(direction) + 1e-12) * direction
        return moved * (norm / (jnp.linalg.norm(moved) + 1e-12)) - kernel

    return optax.stateless_with_tree_map(turn)


def muon(rate: ArrayLike, momentum: float, adam_rate: ArrayLike) -> optax.GradientTransformation:
    def kinds(params: PyTree) -> PyTree:
        return jax.tree.map(lambda leaf: "kernel" if leaf.ndim == 4 else "other", params)

    def axes(kernels: PyTree) -> PyTree:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers((0, 1, 2), 3), kernels)

    orthogonal = optax.contrib.scale_by_muon(ns_steps=3, beta=momentum, weight_dimension_numbers=axes)
    return optax.partition(
        {"kernel": optax.chain(orthogonal, _at_constant_norm(rate)), "other": optax.adam(adam_rate)}, kinds
    )
