"""Maxima that record each winner's place, so that their gradient is one pass. A tie goes to the first."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from fer_jax.layers.ops.windows import stored


@jax.custom_vjp
def halve(x: Array) -> Array:
    """2x2 max pooling at stride 2, for maps of even height and width."""
    return _halve(x)[0]


@jax.jit
def _halve(x: Array) -> tuple[Array, Array]:
    batch, height, width, channels = x.shape
    cells = x.reshape(batch, height // 2, 2, width // 2, 2, channels)
    a, b, c, d = (cells[:, :, i, :, j] for i in range(2) for j in range(2))
    upper, lower = jnp.maximum(a, b), jnp.maximum(c, d)
    place = jnp.where(lower > upper, 2 + (d > c), 0 + (b > a)).astype(jnp.int8)
    return jnp.maximum(upper, lower), place


@jax.jit
def _spread(place: Array, gradient: Array) -> tuple[Array]:
    batch, rows, columns, channels = gradient.shape
    won = place[:, :, None, :, None] == jnp.arange(4, dtype=jnp.int8).reshape(2, 1, 2, 1)
    return (jnp.where(won, gradient[:, :, None, :, None], 0).reshape(batch, 2 * rows, 2 * columns, channels),)


halve.defvjp(_halve, _spread)


def by_argmax(x: Array, axis: int) -> Array:
    """The maximum along an axis, which is kept."""
    values = jax.lax.stop_gradient(x)
    return _with_gradient(x, values.max(axis, keepdims=True), values.argmax(axis, keepdims=True), axis)


def by_search(x: Array, axis: int) -> Array:
    """The same for a CPU, where XLA does not vectorise argmax."""
    values = jax.lax.stop_gradient(x)
    # Stored, since a value that is worked out twice may not equal itself.
    kept = stored(lambda: values, values)
    best = kept.max(axis, keepdims=True)
    places = jax.lax.broadcasted_iota(jnp.float32, x.shape, axis)
    place = jnp.where(kept == best, places, jnp.inf).min(axis, keepdims=True)
    # As a float, XLA would store the place once for every entry along the axis.
    return _with_gradient(x, best, place.astype(jnp.int32), axis)


@functools.partial(jax.custom_jvp, nondiff_argnums=(3,))
def _with_gradient(x: Array, best: Array, place: Array, axis: int) -> Array:
    return best


@_with_gradient.defjvp
def _winners_tangent(axis: int, primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    x, best, place = primals
    won = place == jax.lax.broadcasted_iota(place.dtype, x.shape, axis)
    return best, jnp.where(won, tangents[0], 0).sum(axis, keepdims=True)
