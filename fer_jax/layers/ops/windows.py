"""Sliding windows as shifted slices, and convolution as their matrix product."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array

T = TypeVar("T")
Pair = tuple[int, int]
Padding = tuple[Pair, Pair]

CACHED_VALUES = 1_000_000
"""How many float32 values an intermediate result may have and stay near the core."""


def same_padding(kernel: Array, dilation: int) -> Padding:
    """What keeps a map's size under an HWIO kernel of odd size, or a stack of them."""
    rows, columns = (dilation * (side // 2) for side in kernel.shape[-4:-2])
    return (rows, rows), (columns, columns)


def windows(x: Array, size: Pair, stride: int, padding: Padding, dilation: int = 1, fill: float = 0.0) -> list[Array]:
    """For each tap of a window, in row-major order, the values that it meets at every output position."""
    x = lax.pad(x, jnp.array(fill, x.dtype), ((0, 0, 0), (*padding[0], 0), (*padding[1], 0), (0, 0, 0)))
    batch, height, width, channels = x.shape
    rows, columns = height - dilation * (size[0] - 1), width - dilation * (size[1] - 1)
    if min(rows, columns) < 1:
        raise ValueError(f"a {size[0]}x{size[1]} window does not fit a {height}x{width} map")
    return [
        lax.slice(x, (0, i, j, 0), (batch, i + rows, j + columns, channels), (1, stride, stride, 1))
        for i in range(0, dilation * size[0], dilation)
        for j in range(0, dilation * size[1], dilation)
    ]


def stored(compute: Callable[[], T], kernel: Array) -> T:
    """`compute()`, written to memory once, where XLA would work it out again inside each of its readers.

    JAX 0.10 drops an optimization barrier before it fuses, but cannot see through a conditional. The other
    branch is taken only for a NaN weight, which spoils the result anyway.
    """
    return lax.cond(jnp.isnan(kernel.ravel()[0]), lambda: optax.tree.full_like(compute(), jnp.nan), compute)


def in_groups(x: Array, most: int) -> Array:
    """The batch as equal groups of at most `most` examples, on a new first axis."""
    size = max(n for n in range(1, max(most, 1) + 1) if len(x) % n == 0)
    return x.reshape(-1, size, *x.shape[1:])


def stack_grid(taps: list[Array], columns: int) -> Array:
    """Taps as two new axes before the channels. XLA fuses a stack of at most eight operands, hence row by row."""
    return jnp.stack([jnp.stack(taps[i : i + columns], 3) for i in range(0, len(taps), columns)], 3)


@jax.jit(static_argnums=(2, 3, 4))
def patch_convolution(x: Array, kernel: Array, stride: int, padding: Padding, dilation: int) -> Array:
    """Any ungrouped convolution, as one matrix product."""
    height, width, inputs, outputs = kernel.shape
    unpadded = padding == ((0, 0), (0, 0))
    if unpadded and stride == 1 and (height, width) == (x.shape[1], 1):
        return jnp.einsum("nhwi,hio->nwo", x, kernel[:, 0])[:, None]
    if unpadded and stride == 1 and (height, width) == (1, x.shape[2]):
        return jnp.einsum("nhwi,wio->nho", x, kernel[0])[:, :, None]
    patches = stack_grid(windows(x, (height, width), stride, padding, dilation), width)
    product = patches.reshape(-1, height * width * inputs) @ kernel.reshape(-1, outputs)
    return product.reshape(*patches.shape[:3], outputs)
