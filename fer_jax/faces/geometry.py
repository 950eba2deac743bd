"""Faces as boxes and points, in pixels of the upright photo, and the two ways to cut one out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from fer_jax.framing import Framing

TEMPLATE = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)
"""ArcFace's five points at 112x112, as (x, y): the eyes, the nose and the mouth's corners, left in the image first."""


class Face(NamedTuple):
    box: tuple[float, ...]
    """x, y, width and height."""
    landmarks: np.ndarray | None = None
    """[5, 2], ordered like `TEMPLATE`."""
    score: float = 1.0


Detector = Callable[[Image.Image], list[Face]]


# Medians of YuNet's answers for 200 FER2013 training faces and 100 LFW photos. A Haar box is the same square.
_POINTS_IN_SQUARE = np.array([(0.31, 0.385), (0.69, 0.385), (0.5, 0.585), (0.345, 0.755), (0.655, 0.755)])
_SQUARE_SIDE = 1.1


def as_square(face: Face) -> Face:
    """The square that FER2013 would have of a face, without landmarks."""
    if face.landmarks is None:
        return face
    x, y, width, height = face.box
    side = _SQUARE_SIDE * (width * height) ** 0.5
    return Face((x + (width - side) / 2, y + (height - side) / 2, side, side), None, face.score)


def with_landmarks(face: Face) -> Face:
    """A square without landmarks gets those of the average face."""
    if face.landmarks is not None:
        return face
    return face._replace(landmarks=_POINTS_IN_SQUARE * face.box[2:] + face.box[:2])


def central(faces: Sequence[Face], image: Image.Image) -> Face | None:
    """The photo's subject: a large face near the middle."""

    def prominence(face: Face) -> float:
        x, y, width, height = face.box
        return width * height - 2 * ((x + (width - image.width) / 2) ** 2 + (y + (height - image.height) / 2) ** 2)

    return max(faces, key=prominence, default=None)


def suppress(boxes: np.ndarray, scores: np.ndarray, overlap: float, of_smaller: bool = False) -> np.ndarray:
    """Non-maximum suppression of [n, (left, top, right, bottom)] boxes. Gives the indices kept, best first."""
    starts, ends = boxes[:, :2], boxes[:, 2:]
    areas = (ends - starts).prod(1)
    order, kept = np.argsort(-scores, kind="stable"), []
    while len(order):
        best, order = order[0], order[1:]
        kept.append(best)
        sides = ends[order].clip(max=ends[best]) - starts[order].clip(min=starts[best])
        shared = sides.clip(0).prod(1)
        whole = np.minimum(areas[best], areas[order]) if of_smaller else areas[best] + areas[order] - shared
        order = order[shared <= overlap * whole]
    return np.array(kept, int)


def similarity(source: np.ndarray, target: np.ndarray) -> tuple[complex, complex]:
    """The least-squares rotation, scale and shift, as `a` and `b` in target = a * source + b with points x + iy."""
    z, w = source @ (1, 1j), target @ (1, 1j)
    a = np.vdot(z - z.mean(), w - w.mean()) / np.vdot(z - z.mean(), z - z.mean())
    return complex(a), complex(w.mean() - a * z.mean())


def align(image: Image.Image, landmarks: np.ndarray, size: int = 112) -> Image.Image:
    """The face with its five points moved as near to the template as a similarity can, black beyond the photo."""
    # Pillow puts a pixel's centre at +0.5, where landmarks and the template put it at 0.
    a, b = similarity(landmarks + 0.5, (TEMPLATE + 0.5) * size / 112)
    if not 0 < abs(a) < np.inf:
        raise ValueError("the five landmarks do not span a face")
    # A warp does not filter, so a large face is first averaged down.
    shrink = max(int(1 / abs(a)), 1)
    a, b = 1 / (a * shrink), -b / (a * shrink)
    inverse = (a.real, -a.imag, b.real, a.imag, a.real, b.imag)
    return image.reduce(shrink).transform((size, size), Image.Transform.AFFINE, inverse, Image.Resampling.BILINEAR)


def square(box: Sequence[float]) -> tuple[int, int, int]:
    """The left, top and side of the whole-pixel square around a box."""
    x, y, width, height = box
    side = max(width, height, 1)
    return round(x + (width - side) / 2), round(y + (height - side) / 2), round(side)


def crop(image: Image.Image, box: Sequence[float], size: int) -> Image.Image:
    """The square around a box, resized, and black beyond the photo."""
    left, top, side = square(box)
    return image.crop((left, top, left + side, top + side)).resize((size, size), Image.Resampling.BILINEAR)


def frame(image: Image.Image, face: Face | None, framing: Framing) -> Image.Image:
    """A stored face: aligned by its landmarks, or else cut at its box, or else the whole image resized."""
    if face is None:
        image = image.resize((framing.size, framing.size), Image.Resampling.BILINEAR)
    elif face.landmarks is None:
        image = crop(image, face.box, framing.size)
    else:
        image = align(image, face.landmarks, framing.size)
    if framing.equalize:
        image = ImageOps.equalize(image.convert("L"))
    return image.convert("L" if framing.channels == 1 else "RGB")
