"""Convolution, normalisation and dropout with PyTorch's defaults.

Weights are float32. Every layer computes in the type of its input, so a bfloat16 image runs a bfloat16 network.
"""

import functools
from collections.abc import Callable
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from fer_jax.layers import ops
from fer_jax.layers.ops import Maps

BATCH_AXIS = "batch"
"""Where a mapped axis of this name is bound, it holds further examples of the same batch."""

Activation = Literal["linear", "relu", "relu6", "prelu", "hard_swish"]

_ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "linear": lambda y: y,
    "relu": nn.relu,
    "relu6": nn.relu6,
    "prelu": lambda y, slope: jnp.where(y > 0, y, slope * y),
    "hard_swish": nn.hard_swish,
}


def axis_size(name: str | None) -> int:
    """How many devices share a mapped axis; 1 where it is not bound."""
    try:
        return lax.axis_size(name) if name else 1
    except NameError:
        return 1


def example_places(count: int, axis_name: str | None = BATCH_AXIS) -> Array:
    """Each local example's place in the whole batch, wherever the devices divide it."""
    first = lax.axis_index(axis_name) * count if axis_size(axis_name) > 1 else 0
    return first + jnp.arange(count)


def example_keys(key: Array, count: int, axis_name: str | None = BATCH_AXIS) -> Array:
    """A key for each local example, from its place in the whole batch, so that any device count draws alike."""
    return jax.vmap(lambda place: jax.random.fold_in(key, place))(example_places(count, axis_name))


@functools.cache
def _affine_then(activation: Activation) -> Callable[..., Array]:
    return lambda x, scale, shift, *slope: _ACTIVATIONS[activation](x * scale + shift, *slope)


he_uniform = nn.initializers.variance_scaling(2.0, "fan_in", "uniform")


def _identity(key: Array, shape: tuple[int, ...]) -> Array:
    height, width, inputs, outputs = shape
    copies = jnp.zeros(shape).at[height // 2, width // 2].set(jnp.eye(inputs, outputs))
    return jnp.where(jnp.arange(outputs) < inputs, copies, he_uniform(key, shape) / 6**0.5)


class Conv(nn.Module):
    """A convolution, He-initialised and by default padded by half its kernel on every side."""

    features: int
    size: int | tuple[int, int] = 3
    stride: int = 1
    padding: int | None = None
    dilation: int = 1
    groups: int = 1
    bias: float | None = None
    """The initial bias; None for no bias."""
    identity: bool = False
    """Start by copying each input channel to the output channel of the same number."""

    @nn.compact
    def __call__(self, x: Maps) -> Array:
        size = (self.size, self.size) if isinstance(self.size, int) else self.size
        rows, columns = (self.dilation * (n // 2) if self.padding is None else self.padding for n in size)
        shape = (*size, x.shape[-1] // self.groups, self.features)
        kernel = self.param("kernel", _identity if self.identity else he_uniform, shape)
        y = ops.convolve(x, kernel, self.stride, (rows, columns), self.dilation)
        if self.bias is None:
            return y
        return y + self.param("bias", nn.initializers.constant(self.bias), (self.features,)).astype(y.dtype)


class BatchNorm(nn.Module):
    """Batch normalisation and its activation in one pass. "prelu" learns a slope per channel.

    Statistics are float32 and cover every device on `axis_name`. The running variance is the unbiased one.
    """

    activation: Activation = "linear"
    momentum: float = 0.9
    epsilon: float = 1e-5
    axis_name: str | None = BATCH_AXIS

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        slope = [self.param("slope", nn.initializers.constant(0.25), shape)] if self.activation == "prelu" else []
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_variance = self.variable("batch_stats", "var", jnp.ones, shape)
        mean, variance = running_mean.value, running_variance.value
        if train:
            mean, square = ops.moments(x)
            devices = axis_size(self.axis_name)
            if devices > 1:
                mean, square = lax.pmean(jnp.stack([mean, square]), self.axis_name)
            variance = jnp.maximum(square - mean**2, 0)
            if not self.is_initializing():
                count = devices * x.size // x.shape[-1]
                unbiased = variance * (count / max(count - 1, 1))
                running_mean.value += (1 - self.momentum) * (mean - running_mean.value)
                running_variance.value += (1 - self.momentum) * (unbiased - running_variance.value)
        scale = scale * lax.rsqrt(variance + self.epsilon)
        return ops.per_channel(_affine_then(self.activation), x, scale, bias - mean * scale, *slope)


class ConvNorm(nn.Module):
    """A bias-free convolution, batch normalisation and an activation."""

    features: int
    size: int | tuple[int, int] = 1
    stride: int = 1
    activation: Activation = "relu"
    padding: int | None = None
    groups: int = 1
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: Maps, *, train: bool) -> Array:
        x = Conv(self.features, self.size, self.stride, self.padding, groups=self.groups, name="conv")(x)
        return BatchNorm(self.activation, epsilon=self.epsilon, name="norm")(x, train=train)


class Dropout(nn.Module):
    """Dropout whose masks do not depend on how the batch is divided among devices."""

    rate: float
    axis_name: str | None = BATCH_AXIS

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        if not train or self.rate == 0:
            return x
        keys = example_keys(self.make_rng("dropout"), len(x), self.axis_name)
        keep = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - self.rate, x.shape[1:]))(keys)
        return jnp.where(keep, x / (1 - self.rate), 0)
