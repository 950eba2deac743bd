"""A model that finds faces, and cuts them out as its training faces were."""

import contextlib
import dataclasses
import functools
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from fer_jax import faces
from fer_jax.data import images
from fer_jax.errors import UserError
from fer_jax.faces import Face, frame
from fer_jax.models import Model, folder
from fer_jax.progress import log

Picture = str | os.PathLike[str] | Image.Image | np.ndarray
Box = tuple[int, int, int, int]


class Prediction(NamedTuple):
    """One face."""

    box: Box
    """x, y, width and height, in pixels of the upright picture."""
    label: str
    probabilities: dict[str, float]


class Cut(NamedTuple):
    face: Face | None
    """None where the whole picture is the face."""
    box: Box
    pixels: np.ndarray


def _within(box: tuple[float, ...], image: Image.Image) -> Box:
    x, y, width, height = box
    left, top, right, bottom = np.rint([x, y, x + width, y + height]).clip(0, image.size * 2).astype(int).tolist()
    return left, top, right - left, bottom - top


def _as_image(picture: Picture) -> Image.Image:
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in {(), (1,), (3,), (4,)}:
            raise UserError(f"expected uint8 RGB as [height, width, 3], got {picture.dtype} {list(picture.shape)}")
        picture = Image.fromarray(picture[..., 0] if picture.shape[2:] == (1,) else picture)
    if isinstance(picture, Image.Image):
        return images.upright(picture)
    try:
        return images.decode(Path(picture))
    except (OSError, ValueError) as error:
        raise UserError(f"{picture}: {images.cause(error)}") from None


@dataclasses.dataclass(frozen=True)
class Predictor(Model):
    """What `fer_jax.load_model` gives."""

    wanted_detector: str = "auto"
    detector_path: str = ""

    @functools.cached_property
    def _finder(self) -> tuple[str, faces.Detector]:
        def build(name: str) -> tuple[str, faces.Detector]:
            return name, faces.detector(name, self.detector_path, self.aligned, "--detector-path")

        if self.wanted_detector != "auto":
            return build(self.wanted_detector)
        if self.detector_path or self.detector == "haar":
            return build(self.detector or "yunet")
        with contextlib.suppress(UserError):
            if faces.yunet_at_hand():
                return build("yunet")
        log.warning(
            "YuNet is neither cached nor reachable, so faces are found with the Haar cascade, which misses turned "
            "ones. --detector-path takes a copy of YuNet."
        )
        return build("haar")

    @property
    def detector_in_use(self) -> str:
        return self._finder[0]

    def cut(self, image: Image.Image, cropped: bool = False, largest: bool = False) -> list[Cut]:
        """The picture's faces, from left to right, as the network takes them."""
        framing = self.blueprint.preprocessing.framing
        if cropped:
            return [Cut(None, (0, 0, *image.size), np.atleast_3d(np.asarray(frame(image, None, framing))))]
        found = sorted(self._finder[1](image), key=lambda face: face.box)
        if largest:
            found = sorted(found, key=lambda face: face.box[2] * face.box[3])[-1:]
        return [self.cut_face(image, face) for face in found]

    def cut_face(self, image: Image.Image, face: Face) -> Cut:
        face = faces.with_landmarks(face) if self.aligned else faces.as_square(face)
        pixels = np.atleast_3d(np.asarray(frame(image, face, self.blueprint.preprocessing.framing)))
        return Cut(face, _within(face.box, image), pixels)

    def answer(self, cuts: list[Cut]) -> list[Prediction]:
        """Runs faces from any number of pictures together."""
        if not cuts:
            return []
        rows = self.probabilities(np.stack([cut.pixels for cut in cuts]))
        return [
            Prediction(cut.box, self.classes[best], dict(zip(self.classes, row, strict=True)))
            for cut, best, row in zip(cuts, rows.argmax(-1).tolist(), rows.tolist(), strict=True)
        ]

    def predict(self, picture: Picture, *, cropped: bool = False, largest: bool = False) -> list[Prediction]:
        """Every face of a file, a PIL image or a uint8 RGB array, from left to right; none if there is none.

        Args:
            picture: Its EXIF rotation, if it has one, is applied.
            cropped: The whole picture is one face.
            largest: Only the largest face.
        """
        return self.answer(self.cut(_as_image(picture), cropped, largest))


def load(path: str | Path, detector: str = "auto", detector_path: str = "") -> Predictor:
    return Predictor(**vars(folder.load(path)), wanted_detector=detector, detector_path=detector_path)
