"""Random changes to training faces, inside the jitted step."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, UInt8

from fer_jax.errors import require_range

Picture = Float[Array, "height width channels"]


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """The `augment.*` keys, which docs/configuration.md describes. Zero turns each off."""

    flip: bool = True
    rotation: float = 0.0
    shift: float = 0.0
    zoom: float = 0.0
    scale: float = 0.0
    brightness: float = 0.0
    contrast: float = 0.0
    sharpen: float = 0.0
    gridmask: float = 0.0
    erase: float = 0.0
    mixup: float = 0.0

    def __post_init__(self) -> None:
        for key, high in {
            "rotation": 180,
            "shift": 1,
            "zoom": 0.9,
            "scale": 0.9,
            "brightness": 1,
            "contrast": 1,
            "gridmask": 1,
            "erase": 1,
            "mixup": 10,
        }.items():
            require_range(f"augment.{key}", getattr(self, key), 0, high)
        require_range("augment.sharpen", self.sharpen, 0)

    def __call__(self, key: Array, face: UInt8[Array, "size size channels"], side: int, progress: ArrayLike) -> Picture:
        """One face, cut at random to `side`, with values from 0 to 255. `progress` runs from 0 to 1 in training."""
        # One draw for everything: each further one costs more to compile than the change that it drives.
        u = jax.random.uniform(key, (22,))
        signed = 2 * u - 1
        top, left = (u[:2] * (len(face) - side + 1)).astype(jnp.int32)
        steps = jnp.arange(side)
        rows, columns = top + steps, left + jnp.where(self.flip & (u[7] < 0.5), steps[::-1], steps)
        x = jnp.asarray(face, jnp.float32)
        if self.rotation or self.shift or self.zoom or self.scale:
            zoom = (1 + self.zoom * signed[5:7]) * (1 + self.scale * signed[16])
            x = warp(x, rows, columns, math.radians(self.rotation) * signed[2], self.shift * side * signed[3:5], zoom)
        else:
            x = x[rows[:, None], columns]
        if self.sharpen:
            x = sharpen(x, self.sharpen * u[8])
        if self.contrast:
            x = x.mean() + (x - x.mean()) * (1 + self.contrast * signed[9])
        if self.brightness:
            x = x * (1 + self.brightness * signed[10])
        if self.gridmask:
            # As in GridMask's own recipe, the chance rises over the first four fifths of training.
            masked = u[11] < self.gridmask * jnp.minimum(progress / 0.8, 1)
            period = side * (96 + 128 * u[12]) / 224
            x = x * (~masked | grid_mask(side, period, period * u[13:15], 2 * math.pi * u[15]))[..., None]
        if self.erase:
            hidden = (u[17] < self.erase) & rectangle(side, side * u[18:20], side * (0.2 + 0.3 * u[20:22]))
            x = jnp.where(hidden[..., None], x.mean(), x)
        return jnp.clip(x, 0, 255)

    def mixup_share(self, key: Array) -> Array:
        """How much of another face to blend in (Zhang et al. 2018): never more than half."""
        from scipy import special  # Slow to import, and only mixup needs it.

        # From a table of quantiles, since JAX's own sampler loops, and a GPU waits for the host at every turn.
        quantiles = special.betaincinv(self.mixup, self.mixup, (np.arange(1024) + 0.5) / 2048)
        return jax.random.choice(jax.random.fold_in(key, 1), quantiles.astype(np.float32))


def _turned_grid(rows: Array, columns: Array, angle: Array) -> tuple[Array, Array]:
    """Each crossing of a row and a column, turned about zero."""
    rows = rows[:, None]
    return jnp.cos(angle) * rows - jnp.sin(angle) * columns, jnp.sin(angle) * rows + jnp.cos(angle) * columns


def warp(x: Picture, rows: Array, columns: Array, angle: Array, shift: Array, zoom: Array) -> Picture:
    """Some rows and columns of Keras's affine change, with one bilinear sample each and replicated edges.

    The map, rotation * shift * zoom about the centre, takes output to input.
    """
    centre = (len(x) - 1) / 2
    grid = _turned_grid((rows - centre) * zoom[0] + shift[0], (columns - centre) * zoom[1] + shift[1], angle)
    places = [place + centre for place in grid]
    return jax.vmap(lambda plane: jax.scipy.ndimage.map_coordinates(plane, places, 1, "nearest"), 2, 2)(x)


def rectangle(side: int, centre: Array, extent: Array) -> Array:
    """True inside a rectangle, which the edges may cut."""
    rows, columns = jnp.abs(jnp.arange(side) - centre[:, None]) < extent[:, None] / 2
    return rows[:, None] & columns


def sharpen(x: Picture, amount: Array) -> Picture:
    """Adds `amount` times the difference from a 3x3 box blur."""
    padded, side = jnp.pad(x, ((1, 1), (1, 1), (0, 0)), "edge"), len(x)
    blurred = sum(padded[i : i + side, j : j + side] for i in range(3) for j in range(3)) / 9
    return x + amount * (x - blurred)


def grid_mask(side: int, period: Array, offset: Array, angle: Array, kept: float = 0.6) -> Array:
    """GridMask (Chen et al. 2020): False on a turned grid of squares, between stripes `kept` of a period wide."""
    places = jnp.arange(side) - (side - 1) / 2
    rows, columns = _turned_grid(places, places, angle)
    return ((rows + offset[0]) % period < kept * period) | ((columns + offset[1]) % period < kept * period)
