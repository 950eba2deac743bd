"""Padded 3x3 convolution in Winograd's form (Lavin and Gray 2016), which needs up to 5 times fewer products.

A tile of m x m outputs is a product of polynomials, found from its values at m + 2 points. The transforms are
matrix products too, since XLA runs those faster than the sparse element-wise form.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from fer_jax.layers.ops.windows import CACHED_VALUES, in_groups, stored

# Small, well-spread points keep float32 errors near 1e-5 of the largest output. The last point is infinity.
_POINTS = (0, 1, -1, 2, -0.5, 0.5, -2)


def pays(x: Array, kernel: Array) -> bool:
    """Whether the products saved outweigh the transforms, which thin layers and tiny inputs do not repay."""
    inputs, outputs = kernel.shape[2:]
    # A thinner layer gains only where its other form would store nine copies of a large input.
    fewest = 16 if x.size >= CACHED_VALUES and 2 * outputs > inputs else 32
    return x.dtype == jnp.float32 and min(inputs, outputs) >= fewest and x.size // inputs >= 256


def _tile_size(x: Array, kernel: Array) -> int:
    inputs, outputs = kernel.shape[2:]

    def cost(tile: int) -> float:
        points, tiles = (tile + 2) ** 2, x.shape[0] * -(-x.shape[1] // tile) * -(-x.shape[2] // tile)
        return points * (tiles * (inputs * outputs + (points + 64) * (inputs + outputs)) + 64 * inputs * outputs)

    return min(range(2, 7), key=cost)


@functools.cache
def _transforms(tile: int) -> tuple[np.ndarray, ...]:
    """The two-dimensional transforms of an output tile, a kernel and an input tile, each [points, entries]."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: tile + 1], terms, increasing=True), np.eye(terms)[-1]])

    matrices = evaluation(tile), evaluation(3), np.linalg.inv(evaluation(tile + 2)).T
    return tuple(np.kron(matrix, matrix).astype(np.float32) for matrix in matrices)


def _tile_pixels(shape: tuple[int, ...], tile: int, halo: int) -> np.ndarray:
    """Which pixel of a batch each entry of each tile is, as [entries, tiles]; -1 beyond the edge."""
    pixels, size = np.arange(np.prod(shape), dtype=np.int32).reshape(shape), tile + 2 * halo
    pixels = np.pad(pixels, [(0, 0), *((halo, halo + -n % tile) for n in shape[1:])], constant_values=-1)
    tiles = np.lib.stride_tricks.sliding_window_view(pixels, (size, size), (1, 2))[:, ::tile, ::tile]
    return tiles.reshape(-1, size * size).T


def _transformed_tiles(x: Array, tile: int, halo: int, transform: np.ndarray) -> Array:
    # A stack of shifted slices runs no faster than this gather, and takes up to 15 times as long to compile.
    pixels = _tile_pixels(x.shape[:3], tile, halo)
    rows = x.reshape(-1, x.shape[-1]).at[pixels.ravel().clip(0)].get(wrap_negative_indices=False)
    tiles = jnp.where(pixels.reshape(-1, 1) < 0, 0, rows).reshape(len(pixels), -1)
    return (transform @ tiles).reshape(len(transform), -1, x.shape[-1])


def _transformed_kernel(kernel: Array, tile: int) -> Array:
    return (_transforms(tile)[1] @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])


def _groups(x: Array, kernel: Array, tile: int) -> Array:
    """The batch in groups whose tiles stay in the cache, yet are enough to repay reading a large kernel."""
    inputs, outputs = kernel.shape[2:]
    tiles = max(CACHED_VALUES // ((tile + 2) ** 2 * (inputs + outputs)), inputs * outputs // 128)
    return in_groups(x, tiles // (-(-x.shape[1] // tile) * -(-x.shape[2] // tile)))


def _multiply(tiles: Array, kernel: Array, tile: int, shape: tuple[int, ...]) -> Array:
    batch, height, width, _ = shape
    rows, columns = -(-height // tile), -(-width // tile)
    y = (_transforms(tile)[0].T @ (tiles @ kernel).reshape(len(tiles), -1)).reshape(
        tile, tile, batch, rows, columns, -1
    )
    return y.transpose(2, 3, 0, 4, 1, 5).reshape(batch, rows * tile, columns * tile, -1)[:, :height, :width]


@jax.custom_vjp
def convolve(x: Array, kernel: Array) -> Array:
    """NHWC by a [3, 3, inputs, outputs] kernel, at stride 1 with one pixel of padding."""
    return _forward(x, kernel)[0]


@jax.jit
def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    tile = _tile_size(x, kernel)
    transformed = _transformed_kernel(kernel, tile)

    def one(group: Array) -> Array:
        return _multiply(_transformed_tiles(group, tile, 1, _transforms(tile)[2]), transformed, tile, group.shape)

    return stored(lambda: lax.map(one, _groups(x, kernel, tile)).reshape(*x.shape[:3], -1), kernel), (x, kernel)


@jax.jit
def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, kernel = saved
    tile = _tile_size(x, kernel)
    of_output, of_kernel, of_input = _transforms(tile)
    flipped = _transformed_kernel(kernel[::-1, ::-1].swapaxes(2, 3), tile)

    def one(total: Array, group: tuple[Array, Array]) -> tuple[Array, Array]:
        tiles = _transformed_tiles(group[1], tile, 1, of_input)
        # The flipped kernel's gradient reuses the same tiles, against the input cut without overlap.
        products = jnp.einsum("pti,pto->pio", _transformed_tiles(group[0], tile, 0, of_output), tiles)
        return total + products, _multiply(tiles, flipped, tile, group[0].shape)

    def both() -> tuple[Array, Array]:
        groups = _groups(x, kernel, tile), _groups(gradient, kernel, tile)
        total, dx = lax.scan(one, jnp.zeros_like(flipped).swapaxes(1, 2), groups)
        return dx.reshape(x.shape), (of_kernel.T @ total.reshape(len(total), -1)).reshape(kernel.shape)[::-1, ::-1]

    return stored(both, kernel)


convolve.defvjp(_forward, _backward)
