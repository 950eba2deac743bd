"""From stored uint8 faces to a network's input, the same way in training, scoring and a saved model."""

import dataclasses
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

from fer_jax.errors import UserError, require_one_of, require_range
from fer_jax.framing import Framing


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """The `input.*` keys, which docs/configuration.md describes."""

    size: int = 112
    crop: int = 0
    channels: int = 3
    equalize: bool = False
    mean: tuple[float, ...] = (0.5,)
    std: tuple[float, ...] = (0.5,)
    views: str = "center"

    def __post_init__(self) -> None:
        require_range("input.crop", self.crop, 0, self.framing.size)
        require_one_of("input.views", self.views, ("center", "mirror", "ten", "scales"))
        if {len(self.mean), len(self.std)} - {1, self.channels} or min(self.std) <= 0:
            raise UserError(f"input.mean and input.std take 1 or {self.channels} numbers each, with std above 0")
        if not all(map(math.isfinite, (*self.mean, *self.std))):
            raise UserError("input.mean and input.std must be finite")

    @property
    def framing(self) -> Framing:
        return Framing(self.size, self.channels, self.equalize)

    @property
    def batch_size(self) -> int:
        """Faces to score at once on a device. On a CPU, a batch whose maps stay in the cache is the fastest."""
        pixels = 100_000 if jax.default_backend() == "cpu" else 3_000_000
        return 2 ** min(max((pixels // self.side**2 - 1).bit_length(), 2), 8)

    @property
    def side(self) -> int:
        """The side of the network's input."""
        return self.crop or self.size

    def normalize(self, pixels: Array) -> Array:
        """Values from 0 to 255, grey or RGB, to float32 with the network's channels."""
        x = (pixels.astype(jnp.float32) / 255 - jnp.array(self.mean)) / jnp.array(self.std)
        return jnp.broadcast_to(x, (*x.shape[:-1], self.channels))

    def test_views(self, pixels: Array) -> Array:
        """The views whose logits are averaged, on a new first axis. The first is always the plain centre crop."""
        slack = self.size - self.side
        corners = [(slack // 2, slack // 2)]
        if self.views == "ten":
            corners += [(0, 0), (0, slack), (slack, 0), (slack, slack)]
        crops = [pixels[:, y : y + self.side, x : x + self.side].astype(jnp.float32) for y, x in corners]
        if self.views == "scales":
            crops.append(jax.image.resize(pixels.astype(jnp.float32), crops[0].shape, "linear", antialias=False))
        return jnp.stack(crops) if self.views == "center" else _with_mirrors(jnp.stack(crops))

    def larger_views(self, pixels: Array) -> Array | None:
        """Further views that are not of the training side: for "scales", the whole face as it is."""
        return _with_mirrors(pixels[None]) if self.views == "scales" else None


def _with_mirrors(views: Array) -> Array:
    return jnp.concatenate([views, views[:, :, :, ::-1]])
