"""Maxima that record each winner's place, so that their gradient is one pass. A tie goes to the first."""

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


def over_channels(x: Array) -> Array:
    """The maximum along the last axis, which is kept."""
    values, count = jax.lax.stop_gradient(x), x.shape[-1]
    if count < 8:
        return _with_gradient(x, values.max(-1, keepdims=True), values.argmax(-1, keepdims=True))
    # XLA does not vectorise argmax. The values are stored, since one that is worked out twice may not equal itself.
    kept = stored(lambda: values, values)
    best = kept.max(-1, keepdims=True)
    place = jnp.where(kept == best, jnp.arange(count, dtype=jnp.float32), jnp.inf).min(-1, keepdims=True)
    return _with_gradient(x, best, place)


@jax.custom_jvp
def _with_gradient(x: Array, best: Array, place: Array) -> Array:
    return best


@_with_gradient.defjvp
def _winners_tangent(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    x, best, place = primals
    return best, jnp.where(place == jnp.arange(x.shape[-1]), tangents[0], 0).sum(-1, keepdims=True)
