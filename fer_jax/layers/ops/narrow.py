"""Same-size convolution to far fewer channels. Only the narrow side is ever shifted, so less memory moves."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from fer_jax.layers.ops.windows import CACHED_VALUES, Padding, in_groups, stack_grid, windows


def _padding(kernel: Array, dilation: int) -> Padding:
    rows, columns = (dilation * (n // 2) for n in kernel.shape[:2])
    return (rows, rows), (columns, columns)


def _groups(x: Array, kernel: Array) -> Array:
    """The batch in groups whose products stay in the cache."""
    return in_groups(x, CACHED_VALUES // (x[0, ..., 0].size * kernel[:, :, 0].size))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(x: Array, kernel: Array, dilation: int) -> Array:
    """NHWC by an HWIO kernel of odd size, at stride 1."""
    return _forward(x, kernel, dilation)[0]


@jax.jit(static_argnums=2)
def _forward(x: Array, kernel: Array, dilation: int) -> tuple[Array, tuple[Array, Array]]:
    height, width, inputs, outputs = kernel.shape
    matrix = kernel.transpose(2, 0, 1, 3).reshape(inputs, -1)

    def one(group: Array) -> Array:
        padded = jnp.pad(group, ((0, 0), *_padding(kernel, dilation), (0, 0)))
        products = (padded.reshape(-1, inputs) @ matrix).reshape(*padded.shape[:3], -1)
        taps = windows(products, (height, width), 1, ((0, 0), (0, 0)), dilation)
        return functools.reduce(lax.add, (tap[..., i * outputs : (i + 1) * outputs] for i, tap in enumerate(taps)))

    return lax.map(one, _groups(x, kernel)).reshape(*x.shape[:3], outputs), (x, kernel)


@jax.jit(static_argnums=0)
def _backward(dilation: int, saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, kernel = saved
    height, width, inputs, outputs = kernel.shape
    flipped = kernel[::-1, ::-1].swapaxes(2, 3).reshape(-1, inputs)

    def one(total: Array, group: tuple[Array, Array]) -> tuple[Array, Array]:
        taps = windows(group[1], (height, width), 1, _padding(kernel, dilation), dilation)
        patches = stack_grid(taps, width, axis=3).reshape(-1, len(flipped))
        return total + group[0].reshape(-1, inputs).T @ patches, patches @ flipped

    total, dx = lax.scan(one, jnp.zeros_like(flipped.T), (_groups(x, kernel), _groups(gradient, kernel)))
    return dx.reshape(x.shape), total.reshape(inputs, height, width, outputs).transpose(1, 2, 0, 3)[::-1, ::-1]


convolve.defvjp(_forward, _backward)
