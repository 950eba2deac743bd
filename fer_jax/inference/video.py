"""Reading and writing video through PyAV, as it is displayed and at its real times."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from PIL import Image, ImageOps

from fer_jax import files
from fer_jax.data.images import LARGEST_IMAGE

_TICK = Fraction(1, 90_000)
_SHORTFALL = 0.5


def _displayed(frame: av.VideoFrame, pixel_shape: float) -> Image.Image:
    pixels = frame.to_ndarray(width=round(frame.width * pixel_shape), format="rgb24")
    return Image.fromarray(pixels).rotate(frame.rotation, expand=True)


def _stated_length(stream: Any) -> float:
    """The seconds of picture that the header promises; 0 if it does not say."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    with contextlib.suppress(KeyError, ValueError):
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        return 3600 * hours + 60 * minutes + seconds - float((stream.start_time or 0) * stream.time_base)
    return 0


def read(path: Path) -> Iterator[tuple[float, Callable[[], Image.Image]]]:
    """Each frame's time in seconds, and a function that gives its picture. Raises ValueError where it is damaged."""
    try:
        # A playlist under a video's name must not reach the network.
        with av.open(path, options={"protocol_whitelist": "file"}) as file:
            if not file.streams.video:
                raise ValueError("a file with no picture in it")
            stream = file.streams.video[0]
            stream.cctx.options = {"max_pixels": str(LARGEST_IMAGE)}
            start, rate = (file.start_time or 0) / av.time_base, stream.guessed_rate or 25
            first, end = None, 0.0
            for frame in file.decode(stream):
                time = end if frame.time is None else frame.time - start
                first = time if first is None else first
                end = time + float(frame.duration * frame.time_base if frame.duration and frame.time_base else 1 / rate)
                yield time, functools.partial(_displayed, frame, float(stream.sample_aspect_ratio or 1))
            if first is None:
                raise ValueError("a video with no frames")
            if end - first < (stated := _stated_length(stream)) - _SHORTFALL:
                raise ValueError(f"cut short, after {end - first:.1f} of its {stated:.1f} seconds")
    except av.FFmpegError as error:
        raise ValueError(f"not a whole picture or video ({error.strerror})") from None


@contextlib.contextmanager
def writing(path: Path, size: tuple[int, int]) -> Iterator[Callable[[Image.Image, float], None]]:
    """Yields a function that adds a picture at a time. The result is H.264, without sound."""
    even, last = (size[0] + size[0] % 2, size[1] + size[1] % 2), -1
    with files.replacing(path) as draft, av.open(draft, "w", "mp4") as file:
        stream = file.add_stream("libx264", options={"preset": "veryfast", "crf": "21", "bf": "0"})
        stream.cctx.width, stream.cctx.height = even
        stream.time_base = stream.cctx.time_base = _TICK

        def add(image: Image.Image, time: float) -> None:
            nonlocal last
            frame = av.VideoFrame.from_image(
                image.crop((0, 0, *even)) if image.size == size else ImageOps.pad(image, even)
            )
            frame.pts = last = max(round(time / _TICK), last + 1)
            frame.time_base = _TICK
            file.mux(stream.encode(frame))

        yield add
        file.mux(stream.encode())
