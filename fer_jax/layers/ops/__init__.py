"""The operations whose best form depends on the platform, and the one place that chooses it.

XLA's CPU kernels for convolutions, pooling gradients and per-channel sums are up to 100 times slower than its
matrix product and element-wise loops, so on a CPU the former are rewritten as the latter. Weights are the same
in both forms.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from fer_jax.layers.ops import channels, depthwise, maxima, narrow, winograd
from fer_jax.layers.ops.windows import Padding, Pair, patch_convolution, same_padding, windows

Maps = Float[Array, "batch height width channels"]

_plain = contextvars.ContextVar("plain", default=False)


@contextlib.contextmanager
def plain() -> Iterator[None]:
    """Traces the standard XLA operations on every platform. Forward-mode differentiation and export need them."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def _rewritten() -> bool:
    return jax.default_backend() == "cpu" and not _plain.get()


def _vary_like(weight: Array, x: Array) -> Array:
    # Under shard_map a hand-written gradient must vary over the same mesh axes as its argument.
    return weight + jnp.zeros_like(x, weight.dtype, shape=())


def convolve(x: Maps, kernel: Array, stride: int = 1, padding: Pair = (0, 0), dilation: int = 1) -> Array:
    """NHWC by HWIO, zero-padded alike on both sides. A kernel with fewer input channels than `x` is grouped."""
    height, width, inputs, outputs = kernel.shape
    groups = x.shape[-1] // inputs
    pads: Padding = ((padding[0], padding[0]), (padding[1], padding[1]))
    kernel = kernel.astype(x.dtype)
    one_filter_per_channel = inputs == 1 and groups == outputs > 1
    if one_filter_per_channel and (height, width) == x.shape[1:3] and padding == (0, 0) and not _plain.get():
        return (x * kernel[:, :, 0]).sum((1, 2), keepdims=True)
    if _rewritten():
        if one_filter_per_channel and dilation == 1 and height == width == 2 * padding[0] + 1 == 2 * padding[1] + 1:
            return depthwise.convolve(x, _vary_like(kernel[:, :, 0], x), stride)
        if groups == 1:
            if (height, width, stride, dilation, *padding) == (3, 3, 1, 1, 1, 1) and winograd.pays(x, kernel):
                return winograd.convolve(x, _vary_like(kernel, x))
            same_size = stride == 1 and height % 2 == width % 2 == 1 and pads == same_padding(kernel, dilation)
            if same_size and height * width > 1 and 2 * outputs <= inputs:
                return narrow.convolve(x, _vary_like(kernel[None], x), (dilation,))
            return patch_convolution(x, kernel, stride, pads, dilation)
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), pads, None, (dilation, dilation), ("NHWC", "HWIO", "NHWC"), groups
    )


def convolve_dilated(x: Maps, kernels: Sequence[Array], dilations: tuple[int, ...]) -> Array:
    """Same-size convolutions of one input, concatenated. The kernels are alike in shape, and odd in size."""
    # The joint form shifts the outputs, which a thin input would not repay.
    if _rewritten() and kernels[0].shape[3] <= x.shape[-1]:
        return narrow.convolve(x, _vary_like(jnp.stack(kernels).astype(x.dtype), x), dilations)
    paths = []
    for kernel, dilation in zip(kernels, dilations, strict=True):
        (rows, _), (columns, _) = same_padding(kernel, dilation)
        paths.append(convolve(x, kernel, 1, (rows, columns), dilation))
    return jnp.concatenate(paths, axis=-1)


def max_pool(x: Maps, size: int = 2, stride: int = 2, padding: int = 0, ceil: bool = False) -> Array:
    """Max pooling with PyTorch's geometry. `ceil` keeps a last window that the map only partly fills."""
    rows, columns = ((padding, padding + (-(n + 2 * padding - size) % stride if ceil else 0)) for n in x.shape[1:3])
    if _rewritten():
        if (size, stride, padding) == (2, 2, 0) and min(x.shape[1:3]) > 1:
            evened = [(0, n % 2 if ceil else -(n % 2), 0) for n in x.shape[1:3]]
            return maxima.halve(lax.pad(x, jnp.array(-jnp.inf, x.dtype), [(0, 0, 0), *evened, (0, 0, 0)]))
        candidates = windows(x, (size, size), stride, (rows, columns), fill=-jnp.inf)
        # A select, unlike a maximum, sends a tie's whole gradient to the first candidate, as XLA does.
        return functools.reduce(lambda best, other: jnp.where(other > best, other, best), candidates)
    # The ONNX converter knows only this function, and only without padding.
    padded = jnp.pad(x, ((0, 0), rows, columns, (0, 0)), constant_values=-jnp.inf) if any(rows + columns) else x
    return nn.max_pool(padded, window_shape=(size, size), strides=(stride, stride))


def _maximum(x: Array, axis: int) -> Array:
    # The gradient of `x.max` divides by the number of entries that equal the maximum. XLA may work `x` out twice
    # with different rounding, and then none does.
    if _plain.get():
        return x.max(axis, keepdims=True)
    return (maxima.by_search if _rewritten() and x.shape[axis] >= 8 else maxima.by_argmax)(x, axis)


def channel_max(x: Array) -> Array:
    """The maximum along the last axis, which is kept."""
    return _maximum(x, x.ndim - 1)


def global_max(x: Maps) -> Float[Array, "batch channels"]:
    """Each channel's maximum over the map."""
    return _maximum(lax.collapse(x, 1, 3), 1)[:, 0]


def average_pool(x: Maps, size: int) -> Maps:
    """The mean of each size x size neighbourhood, counting the zeros beyond the edge."""
    return convolve(x, jnp.full((size, size, 1, x.shape[-1]), size**-2), padding=(size // 2, size // 2))


def moments(x: Array) -> tuple[Array, Array]:
    """The float32 mean and mean square of each channel."""
    if _rewritten():
        return channels.moments(x)
    rows = x.reshape(-1, x.shape[-1]).astype(jnp.float32)
    return rows.mean(0), (rows * rows).mean(0)


def per_channel(function: Callable[..., Array], x: Array, *vectors: Array) -> Array:
    """An element-wise `function(x, *vectors)` with one value of each vector per channel, computed in float32."""
    if _rewritten():
        return channels.apply(function, x, *(_vary_like(vector, x) for vector in vectors))
    return function(x.astype(jnp.float32), *vectors).astype(x.dtype)
