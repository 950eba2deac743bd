"""Filter response normalisation, and paper 5's two joint norms. Each includes its activation."""

import math

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from fer_jax.layers.basic import BatchNorm
from fer_jax.layers.ops import Maps


class FilterResponseNorm(nn.Module):
    """FRN with its thresholded linear unit (Singh and Krishnan 2020)."""

    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        threshold = self.param("threshold", nn.initializers.zeros, x.shape[-1:])
        energy = jnp.square(x.astype(jnp.float32)).mean((1, 2), keepdims=True)
        return jnp.maximum(x * (scale * lax.rsqrt(energy + self.epsilon)) + bias, threshold).astype(x.dtype)


class BFN(nn.Module):
    """BatchNorm and ReLU on the first half of the channels, FRN on the rest."""

    @nn.compact
    def __call__(self, x: Maps, *, train: bool) -> Maps:
        first, rest = jnp.split(x, [x.shape[-1] // 2], axis=-1)
        halves = BatchNorm("relu", name="batch")(first, train=train), FilterResponseNorm(name="response")(rest)
        return jnp.concatenate(halves, axis=-1)


class IGN(nn.Module):
    """Instance norm on the first half of the channels, group norm on the rest, then ReLU."""

    groups: int = 16
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: Maps, *, train: bool) -> Maps:
        batch, channels = x.shape[0], x.shape[-1]
        half = channels // 2
        groups = math.gcd(self.groups, channels - half)

        def mean(values: Array) -> Array:
            # In two steps, since ONNX Runtime loses 1e-4 in one long float32 sum.
            own = values.mean(1).mean(1)
            shared = own[:, half:].reshape(batch, groups, -1).mean(-1).repeat((channels - half) // groups, axis=-1)
            return jnp.concatenate([own[:, :half], shared], axis=-1)[:, None, None]

        wide = x.astype(jnp.float32)
        centre = mean(wide)
        variance = jnp.maximum(mean(wide * wide) - centre**2, 0)
        scale = self.param("scale", nn.initializers.ones, (channels,)) * lax.rsqrt(variance + self.epsilon)
        shift = self.param("bias", nn.initializers.zeros, (channels,)) - centre * scale
        return nn.relu(wide * scale + shift).astype(x.dtype)
