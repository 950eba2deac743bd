"""The two detectors that OpenCV runs: YuNet and the Haar cascade."""

import threading
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from fer_jax.errors import UserError
from fer_jax.faces.geometry import Face, crop, square, suppress

_CLOSE_UP, _MARGIN = 384, 0.2


def _reduced(image: Image.Image, longest: int) -> tuple[Image.Image, np.ndarray]:
    """A copy no larger than `longest`, and the x and y factors that take its points back."""
    factor = min(longest / max(image.size), 1)
    size = max(round(image.width * factor), 1), max(round(image.height * factor), 1)
    return image.resize(size, Image.Resampling.BILINEAR, reducing_gap=2), np.divide(image.size, size)


def _halved(image: Image.Image) -> int:
    """The longest side at which to look quickly."""
    return min(max(max(image.size) // 2, 320), 1280)


class YuNet:
    """A single-shot detector with five landmarks (Wu et al. 2023)."""

    def __init__(self, path: Path, threshold: float = 0.6, quick: bool = False) -> None:
        """`quick` passes over faces too small to show an expression, and leaves the landmarks rough."""
        weights = np.fromfile(path, np.uint8)
        try:
            self._network = cv2.FaceDetectorYN.create(
                "onnx", weights, np.empty(0, np.uint8), (320, 320), threshold, nms_threshold=1
            )
        except cv2.error:
            raise UserError(f"{path}: not a YuNet ONNX file; a partial download or a Git LFS pointer?") from None
        self._quick, self._lock = quick, threading.Lock()

    def __call__(self, image: Image.Image) -> list[Face]:
        # YuNet misses faces over about 300 px. The small copy finds those, and the larger one the small faces.
        larger = _halved(image) if self._quick else 1280 if max(image.size) > 480 else 320
        rows = np.concatenate([self._detect(image, side) for side in sorted({320, larger})])
        corners = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]])
        kept = rows[suppress(corners, rows[:, 14], 0.5, of_smaller=True)]
        return [Face(tuple(row[:4].tolist()), self._landmarks(image, row), float(row[14])) for row in kept]

    def _landmarks(self, image: Image.Image, row: np.ndarray) -> np.ndarray:
        """From a second look at the face alone, averaged over every box that finds it.

        YuNet places landmarks best on a face about 200 px wide; this takes a third off their error.
        """
        rough = row[4:14].reshape(5, 2)
        if self._quick:
            return rough
        box = (*(row[:2] - row[2:4] * _MARGIN), *(row[2:4] * (1 + 2 * _MARGIN)))
        left, top, side = square(box)
        rows = self._detect(crop(image, box, _CLOSE_UP), _CLOSE_UP)
        rows = rows[np.abs(rows[:, :2] + rows[:, 2:4] / 2 - _CLOSE_UP / 2).max(1) < _CLOSE_UP / 8]
        if not len(rows):
            return rough
        return (rows[:, 4:14].mean(0).reshape(5, 2) + 0.5) * side / _CLOSE_UP - 0.5 + (left, top)

    def _detect(self, image: Image.Image, longest: int) -> np.ndarray:
        copy, factors = _reduced(image, longest)
        with self._lock:
            self._network.setInputSize(copy.size)
            rows = self._network.detect(np.ascontiguousarray(np.asarray(copy.convert("RGB"))[..., ::-1]))[1]
        return np.empty((0, 15)) if rows is None else rows * [*np.tile(factors, 7), 1]


class Haar:
    """Viola and Jones's cascade, as OpenCV ships it. It gives boxes and no landmarks."""

    def __init__(self, path: Path | None = None, equalize: bool = False, quick: bool = False) -> None:
        if not hasattr(cv2, "CascadeClassifier"):
            raise UserError("this OpenCV has no Haar cascades; install opencv-contrib-python-headless in its place")
        path = path or Path(cv2.__file__).parent / "data" / "haarcascade_frontalface_alt2.xml"
        self._cascade = cv2.CascadeClassifier()
        try:
            loaded = path.is_file() and self._cascade.load(str(path))
        except cv2.error:
            loaded = False
        if not loaded:
            raise UserError(f"{path}: not an OpenCV cascade file")
        self._equalize, self._quick, self._lock = equalize, quick, threading.Lock()

    def __call__(self, image: Image.Image) -> list[Face]:
        copy, factors = _reduced(image.convert("L"), _halved(image) if self._quick else 640)
        pixels = np.asarray(ImageOps.equalize(copy) if self._equalize else copy)
        step, votes, smallest = (1.2, 2, 20) if self._quick else (1.1, 5, 24)
        with self._lock:
            boxes = self._cascade.detectMultiScale(pixels, step, votes, minSize=(smallest, smallest))
        return [Face(tuple(np.multiply(box, np.tile(factors, 2)).tolist())) for box in sorted(map(tuple, boxes))]
