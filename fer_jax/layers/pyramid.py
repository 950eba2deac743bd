"""Paper 4's pyramid block."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from fer_jax.layers import ops
from fer_jax.layers.attention import SqueezeExcite
from fer_jax.layers.basic import he_uniform
from fer_jax.layers.ops import Maps

_DILATIONS = (1, 2, 3)


def _affine(x: Array, scale: Array, bias: Array) -> Array:
    return x * scale + bias


class Sift(nn.Module):
    """The non-linear sift layer: the channel maximum of tanh(scale * x + bias), with weights for every position."""

    @nn.compact
    def __call__(self, x: Maps) -> Float[Array, "batch height width 1"]:
        scale = self.param("scale", nn.initializers.ones, x.shape[1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[1:])
        scaled = ops.per_channel(_affine, x.reshape(-1, scale.size), scale.ravel(), bias.ravel())
        # tanh is increasing, so it can follow the maximum.
        return jnp.tanh(ops.channel_max(scaled.reshape(x.shape)))


class _Filter(nn.Module):
    """The weights of a 3x3 `Conv` with a bias."""

    features: int

    @nn.compact
    def __call__(self, inputs: int) -> tuple[Array, Array]:
        kernel = self.param("kernel", he_uniform, (3, 3, inputs, self.features))
        return kernel, self.param("bias", nn.initializers.zeros, (self.features,))


class Pyramid(nn.Module):
    """Three dilated 3x3 convolutions with sigmoids, beside the sift layer, under a ReLU-gated SE.

    The output has 3 * features + 1 channels.
    """

    features: int = 16

    @nn.compact
    def __call__(self, x: Maps) -> Array:
        kernels, biases = zip(
            *(_Filter(self.features, name=f"dilated{d}")(x.shape[-1]) for d in _DILATIONS), strict=True
        )
        paths = nn.sigmoid(ops.convolve_dilated(x, kernels, _DILATIONS) + jnp.concatenate(biases).astype(x.dtype))
        return SqueezeExcite(relu_gate=True, name="excite")(jnp.concatenate([paths, Sift(name="sift")(x)], axis=-1))
