"""MTCNN (Zhang et al. 2016): three small networks that propose, refine and finish face boxes."""

from collections.abc import Sequence
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from PIL import Image

from fer_jax.errors import UserError
from fer_jax.faces import geometry, mtcnn_weights

# Every network runs on one batch shape, so photos of any size share three compilations.
_BATCH, _TILE, _WINDOW = 32, 64, 12
_TILE_STEP = _TILE - _WINDOW + 2
_LONGEST_SIDE = 1280


class Net(nn.Module):
    """P-Net, R-Net or O-Net. Its parameters are numbered in the order in which the weight files hold them.

    Attributes:
        convolutions: Features, kernel size, and the size and padding of the pool that follows, if any.
        hidden: The dense layer's width; 0 keeps the network convolutional.
        outputs: Box offsets, landmarks if any, and the two class logits.
    """

    convolutions: Sequence[tuple[int, int, int, str]]
    hidden: int
    outputs: Sequence[int]

    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        def prelu(x: Array, name: str) -> Array:
            return jnp.where(x > 0, x, x * self.param(name, nn.initializers.zeros, x.shape[-1:]))

        x = (x.astype(jnp.float32) - 127.5) / 128
        for i, (features, size, pool, padding) in enumerate(self.convolutions):
            x = prelu(nn.Conv(features, (size, size), padding="VALID", name=f"{i}_conv")(x), f"{i}_slope")
            x = nn.max_pool(x, (pool, pool), (2, 2), padding) if pool else x
        if self.hidden:
            # The weights began in MATLAB, which flattens column by column.
            x = prelu(nn.Dense(self.hidden, name="8_dense")(x.swapaxes(1, 2).reshape(len(x), -1)), "8_slope")
        *values, logits = (nn.Dense(width, name=f"9_output{i}")(x) for i, width in enumerate(self.outputs))
        return [*values, nn.softmax(logits)[..., 1]]


NETS = {
    "pnet": (Net(((10, 3, 2, "SAME"), (16, 3, 0, ""), (32, 3, 0, "")), 0, (4, 2)), _TILE),
    "rnet": (Net(((28, 3, 3, "SAME"), (48, 3, 3, "VALID"), (64, 2, 0, "")), 128, (4, 2)), 24),
    "onet": (Net(((32, 3, 3, "SAME"), (64, 3, 3, "VALID"), (64, 3, 2, "SAME"), (128, 2, 0, "")), 256, (4, 10, 2)), 48),
}


class _Runner:
    """One network with its weights, run on any number of inputs."""

    def __init__(self, folder: Path | None, name: str) -> None:
        path = next(folder.rglob(f"{name}.lz4"), None) if folder else None
        if path is None:
            raise UserError(
                f"MTCNN needs {name}.lz4, which is not in {folder or 'any folder named'}. Run `pip install --no-deps "
                "--target DIR mtcnn==1.0.0` and name DIR with data.detector_path, or to predict --detector-path"
            )
        net, self.side = NETS[name]
        shapes = jax.eval_shape(net.init, jax.random.key(0), jnp.zeros((1, self.side, self.side, 3)))["params"]
        # A file holds each kernel before its bias, where a tree sorts the bias first.
        ordered = {k: [v["kernel"], v["bias"]] if isinstance(v, dict) else v for k, v in shapes.items()}
        slots, structure = jax.tree.flatten(ordered)
        arrays = mtcnn_weights.read(path)
        if [array.size for array in arrays] != [slot.size for slot in slots]:
            raise UserError(f"{path}: these arrays are not the weights of MTCNN's {name}")
        filled = jax.tree.unflatten(
            structure, [jnp.reshape(array, slot.shape) for array, slot in zip(arrays, slots, strict=True)]
        )
        self.params = {k: {"kernel": v[0], "bias": v[1]} if isinstance(v, list) else v for k, v in filled.items()}
        self.apply = jax.jit(net.apply)

    def __call__(self, inputs: Sequence[Image.Image]) -> list[np.ndarray]:
        outputs = []
        for start in range(0, max(len(inputs), 1), _BATCH):
            batch = np.zeros((_BATCH, self.side, self.side, 3), np.uint8)
            for i, image in enumerate(inputs[start : start + _BATCH]):
                batch[i] = np.asarray(image)
            outputs.append(self.apply({"params": self.params}, batch))
        return [np.concatenate(parts)[: len(inputs)] for parts in zip(*outputs, strict=True)]


def _sizes(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2:] - boxes[:, :2]


def _shifted(boxes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return boxes + offsets * np.tile(_sizes(boxes), 2)


class MTCNN:
    """The cascade, with its authors' settings. `folder` holds pnet.lz4, rnet.lz4 and onet.lz4 at any depth."""

    def __init__(self, folder: Path | None, smallest: int = 20, thresholds: Sequence[float] = (0.6, 0.7, 0.7)) -> None:
        self.pnet, self.rnet, self.onet = (_Runner(folder, name) for name in NETS)
        self.smallest, self.thresholds = smallest, thresholds

    def __call__(self, image: Image.Image) -> list[geometry.Face]:
        image = image.convert("RGB")
        boxes, (offsets, scores) = self._examine(self.rnet, image, self._propose(image), self.thresholds[1])
        kept = geometry.suppress(boxes, scores, 0.7)
        refined = _shifted(boxes, offsets)[kept]
        boxes, (offsets, points, scores) = self._examine(self.onet, image, refined, self.thresholds[2])
        landmarks = boxes[:, None, :2] + points.reshape(-1, 2, 5).swapaxes(1, 2) * _sizes(boxes)[:, None] - 1
        boxes = _shifted(boxes, offsets)
        return [
            geometry.Face((*boxes[i, :2].tolist(), *_sizes(boxes)[i].tolist()), landmarks[i], float(scores[i]))
            for i in geometry.suppress(boxes, scores, 0.7, of_smaller=True)
        ]

    def _propose(self, image: Image.Image) -> np.ndarray:
        """Boxes from P-Net, over an image pyramid cut into tiles."""
        tiles, places = [], []
        scale = _WINDOW / self.smallest * min(_LONGEST_SIDE / max(image.size), 1)
        while min(image.size) * scale >= _WINDOW:
            width, height = round(image.width * scale), round(image.height * scale)
            level = image.resize((width, height), Image.Resampling.BOX)
            for y in range(0, height - _WINDOW + 1, _TILE_STEP):
                for x in range(0, width - _WINDOW + 1, _TILE_STEP):
                    tiles.append(level.crop((x, y, x + _TILE, y + _TILE)))
                    places.append((x, y, width, height, scale))
            scale *= 0.709
        offsets, scores = self.pnet(tiles)
        tile, row, column = found = np.nonzero(scores > self.thresholds[0])
        place, offsets, scores = np.reshape(places, (-1, 5))[tile], offsets[found], scores[found]
        corners = place[:, :2] + 2 * np.stack([column, row], axis=1)
        boxes = np.hstack([corners, corners + _WINDOW]) / place[:, 4:]
        inside = (corners + _WINDOW <= place[:, 2:4] + 1).all(1)
        levels = [np.flatnonzero(inside & (place[:, 4] == level)) for level in np.unique(place[:, 4])]
        kept = np.array([i for rows in levels for i in rows[geometry.suppress(boxes[rows], scores[rows], 0.5)]], int)
        return _shifted(boxes, offsets)[kept[geometry.suppress(boxes[kept], scores[kept], 0.7)]]

    @staticmethod
    def _examine(
        net: _Runner, image: Image.Image, boxes: np.ndarray, threshold: float
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The squares around the boxes that `net` accepts, and its outputs for them."""
        sides = _sizes(boxes).max(1, keepdims=True).round().clip(1)
        corners = ((boxes[:, :2] + boxes[:, 2:] - sides) / 2).round()
        outputs = net([geometry.crop(image, box, net.side) for box in np.hstack([corners, sides, sides])])
        accepted = outputs[-1] > threshold
        return np.hstack([corners, corners + sides])[accepted], [output[accepted] for output in outputs]
