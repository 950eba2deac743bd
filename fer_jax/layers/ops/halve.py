"""2x2 max pooling at stride 2. It records each winner's place, so that its gradient is one pass."""

import jax
import jax.numpy as jnp
from jaxtyping import Array


@jax.custom_vjp
def max_pool(x: Array) -> Array:
    """For maps of even height and width."""
    return _forward(x)[0]


@jax.jit
def _forward(x: Array) -> tuple[Array, Array]:
    batch, height, width, channels = x.shape
    cells = x.reshape(batch, height // 2, 2, width // 2, 2, channels)
    a, b, c, d = (cells[:, :, i, :, j] for i in range(2) for j in range(2))
    upper, lower = jnp.maximum(a, b), jnp.maximum(c, d)
    # A tie goes to the first, as in XLA and PyTorch.
    place = jnp.where(lower > upper, 2 + (d > c), 0 + (b > a)).astype(jnp.int8)
    return jnp.maximum(upper, lower), place


@jax.jit
def _backward(place: Array, gradient: Array) -> tuple[Array]:
    batch, rows, columns, channels = gradient.shape
    won = place[:, :, None, :, None] == jnp.arange(4, dtype=jnp.int8).reshape(2, 1, 2, 1)
    return (jnp.where(won, gradient[:, :, None, :, None], 0).reshape(batch, 2 * rows, 2 * columns, channels),)


max_pool.defvjp(_forward, _backward)
