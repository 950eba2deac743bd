"""Every input as a stream of frames. A picture is one frame, and so is a failure."""

import functools
import math
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from fer_jax.data import images
from fer_jax.errors import UserError
from fer_jax.inference.inputs import PICTURES, VIDEOS, Input

Load = Callable[[], Image.Image]
_ANIMATED = (".gif", ".webp")


class Frame(NamedTuple):
    source: Input
    number: int
    time: float | None
    """Seconds into a video; None for a picture."""
    load: Load
    """Raises OSError or ValueError if the frame is unreadable."""


def _failing(error: Exception) -> Load:
    def load() -> Image.Image:
        raise error

    return load


def _moves(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in VIDEOS or (suffix in PICTURES and suffix not in _ANIMATED):
        return suffix in VIDEOS
    try:
        with Image.open(path, formats=images.FORMATS) as image:
            return image.format in ("GIF", "WEBP") and getattr(image, "is_animated", False)
    except Image.DecompressionBombError:
        return False
    except Exception:
        # FFmpeg would draw a text file as a film of a terminal.
        return suffix not in (*_ANIMATED, ".txt", ".nfo", ".asc")


def _camera(name: str) -> Iterator[tuple[float, Load]]:
    import cv2

    device = name.partition(":")[2] or "0"
    capture = cv2.VideoCapture(int(device)) if device.isdecimal() else cv2.VideoCapture(os.path.abspath(device))
    if not capture.isOpened():
        raise UserError(f"cannot open the camera {device}; is it connected, permitted, and not in use?")
    # A file stands in for a camera at its own pace.
    recorded, started = os.path.isfile(device), time.monotonic()
    try:
        while (taken := capture.read())[0]:
            if recorded:
                time.sleep(max(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 - (time.monotonic() - started), 0))
            yield time.monotonic() - started, functools.partial(Image.fromarray, taken[1][..., ::-1])
    finally:
        capture.release()
    if not recorded:
        raise ValueError("the camera stopped sending pictures")


def _moving(item: Input) -> Iterator[tuple[float, Load]]:
    if item.camera:
        return _camera(item.name)
    from fer_jax.inference import video

    return video.read(item.path)


def frames(item: Input, rate: float = 0) -> Iterator[Frame]:
    """With a `rate`, the first frame of each 1 / rate seconds, under its own number and time."""
    number, slot = -1, None
    try:
        if not item.camera:
            if item.path.is_dir():
                os.listdir(item.path)
                raise ValueError("a folder with no pictures or videos")
            item.path.stat()
            if not _moves(item.path):
                yield Frame(item, 0, None, functools.partial(images.decode, item.path))
                return
        for number, (seconds, load) in enumerate(_moving(item)):
            # Containers round their times to a millisecond.
            before, slot = slot, math.floor((seconds + 0.001) * rate)
            if not rate or slot != before:
                yield Frame(item, number, seconds, load)
    except UserError:
        raise
    except (OSError, ValueError) as error:
        yield Frame(item, number + 1, None, _failing(error))
