"""Channel and spatial gates: squeeze-and-excitation, CBAM, and paper 4's feature mapping and DCWA."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from fer_jax.layers.basic import BatchNorm, Conv
from fer_jax.layers.ops import Maps, channel_max, global_max

# sigmoid(3) is 0.95. Half-closed gates would quarter the signal in every block of a network without BatchNorm.
_OPEN = 3.0


def _channel_summary(x: Maps) -> Array:
    return jnp.concatenate([channel_max(x), x.mean(-1, keepdims=True)], axis=-1)


class SqueezeExcite(nn.Module):
    """Squeeze-and-excitation (Hu et al. 2018). `relu_gate` is paper 4's unbounded gate, which starts near 1."""

    reduction: int = 16
    relu_gate: bool = False

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        channels = x.shape[-1]
        hidden = nn.relu(nn.Dense(max(channels // self.reduction, 1), name="reduce")(x.mean((1, 2))))
        start = nn.initializers.ones if self.relu_gate else nn.initializers.zeros
        gate = (nn.relu if self.relu_gate else nn.sigmoid)(nn.Dense(channels, bias_init=start, name="expand")(hidden))
        return x * gate[:, None, None].astype(x.dtype)


class CBAM(nn.Module):
    """Channel attention, then spatial attention (Woo et al. 2018), without normalisation or a residual."""

    size: int = 7
    reduction: int = 16

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        channels = x.shape[-1]
        pooled = jnp.stack([x.mean((1, 2)), global_max(x)])
        hidden = nn.relu(nn.Dense(max(channels // self.reduction, 1), name="reduce")(pooled))
        x = x * nn.sigmoid(nn.Dense(channels, name="expand")(hidden).sum(0))[:, None, None].astype(x.dtype)
        return x * nn.sigmoid(Conv(1, self.size, name="spatial")(_channel_summary(x)))


class FeatureMapping(nn.Module):
    """Multiplies `x` by a one-channel mask that a 3x3 convolution makes of the guide's channel maximum and mean."""

    sigmoid: bool = True

    @nn.compact
    def __call__(self, x: Maps, guide: Array) -> Maps:
        mask = Conv(1, 3, bias=_OPEN if self.sigmoid else 1.0, name="conv")(_channel_summary(guide))
        return x * (nn.sigmoid(mask) if self.sigmoid else mask)


class DCWA(nn.Module):
    """Double-channel weight assignment: a channel gate from one full-height and one full-width convolution.

    `norm` adds BatchNorm before the sigmoid, and needs `train`. Without it, Adam at 1e-3 soon drives each gate to 0
    or 1 for every image, where no gradient brings it back.
    """

    reduction: int = 4
    norm: bool = False

    @nn.compact
    def __call__(self, x: Maps, *, train: bool | None = None) -> Maps:
        _, height, width, channels = x.shape
        hidden = max(channels // self.reduction, 1)
        columns = Conv(hidden, (height, 1), padding=0, bias=0.0, name="vertical")(x)
        rows = Conv(hidden, (1, width), padding=0, bias=0.0, name="horizontal")(x)
        summary = nn.relu(columns).mean((1, 2)) + nn.relu(rows).mean((1, 2))
        gate = nn.Dense(channels, not self.norm, bias_init=nn.initializers.constant(_OPEN), name="expand")(summary)
        if self.norm:
            if train is None:
                raise TypeError("DCWA(norm=True) needs train=True or train=False")
            gate = BatchNorm(name="norm")(gate, train=train) + _OPEN
        return x * nn.sigmoid(gate)[:, None, None].astype(x.dtype)
