"""Same-size convolutions to few channels. A few images go at a time, and a wide input is never shifted.

Several dilations of one input share each matrix product, which alone would be too thin to run well. `kernels` is a
stack of HWIO kernels of odd size, one for each dilation, and their outputs are concatenated.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from fer_jax.layers.ops.windows import CACHED_VALUES, in_groups, same_padding, stack_grid, stored, windows

_VECTOR = 16


def _patches(parts: list[Array], kernels: Array, dilations: tuple[int, ...]) -> Array:
    """A row for each position, of every tap of each dilation on its own part."""
    height, width = kernels.shape[1:3]
    paths = [
        stack_grid(windows(part, (height, width), 1, same_padding(kernels, d), d), width)
        for part, d in zip(parts, dilations, strict=True)
    ]
    return jnp.stack(paths, axis=3).reshape(parts[0][..., 0].size, -1)


def _groups(x: Array, kernels: Array) -> Array:
    """The batch in groups whose products stay in the cache."""
    return in_groups(x, CACHED_VALUES // (x[0, ..., 0].size * kernels[:, :, :, 0].size))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(x: Array, kernels: Array, dilations: tuple[int, ...]) -> Array:
    return _forward(x, kernels, dilations)[0]


@jax.jit(static_argnums=2)
def _forward(x: Array, kernels: Array, dilations: tuple[int, ...]) -> tuple[Array, tuple[Array, Array]]:
    _, height, width, inputs, outputs = kernels.shape
    matrix = kernels.transpose(3, 0, 1, 2, 4).reshape(inputs, -1)
    offsets = list(itertools.product(range(-(height // 2), height // 2 + 1), range(-(width // 2), width // 2 + 1)))

    def path(products: Array, number: int, d: int) -> Array:
        taps = (
            lax.pad(
                products[..., tap * outputs : (tap + 1) * outputs],
                jnp.zeros((), x.dtype),
                ((0, 0, 0), (-i * d, i * d, 0), (-j * d, j * d, 0), (0, 0, 0)),
            )
            for tap, (i, j) in enumerate(offsets, number * len(offsets))
        )
        return functools.reduce(lax.add, taps)

    def one(group: Array) -> Array:
        products = (group.reshape(-1, inputs) @ matrix).reshape(*group.shape[:3], -1)
        return stored(lambda: jnp.concatenate([path(products, *each) for each in enumerate(dilations)], -1), kernels)

    return lax.map(one, _groups(x, kernels)).reshape(*x.shape[:3], -1), (x, kernels)


@jax.jit(static_argnums=0)
def _backward(dilations: tuple[int, ...], saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, kernels = saved
    count, height, width, inputs, outputs = kernels.shape
    flipped = kernels[:, ::-1, ::-1].swapaxes(3, 4).reshape(-1, inputs)
    # A product with whole vectors of columns is a third faster.
    widened = jnp.pad(flipped, ((0, 0), (0, -inputs % _VECTOR if inputs > _VECTOR else 0)))

    def one(total: Array, group: tuple[Array, Array]) -> tuple[Array, Array]:
        patches = _patches(jnp.split(group[1], count, axis=-1), kernels, dilations)
        # XLA would fold the transposition into the product, and use a slower kernel. `stored` would copy it twice.
        columns = lax.optimization_barrier(group[0].reshape(-1, inputs).T)
        return total + columns @ patches, (patches @ widened)[:, :inputs]

    total, dx = lax.scan(one, jnp.zeros_like(flipped.T), (_groups(x, kernels), _groups(gradient, kernels)))
    d_kernels = total.reshape(inputs, count, height, width, outputs).transpose(1, 2, 3, 0, 4)
    return dx.reshape(x.shape), d_kernels[:, ::-1, ::-1]


convolve.defvjp(_forward, _backward)
