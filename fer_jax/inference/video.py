"""Reading and writing video through PyAV, as it is displayed and at its real times."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image, ImageOps

from fer_jax import files
from fer_jax.data.images import LARGEST_IMAGE

_TICK = Fraction(1, 90_000)
_SLACK = 0.5
"""The seconds by which a whole file's times may disagree."""


def _mirrored(frame: av.VideoFrame) -> bool:
    """A mirror is part of the matrix that holds the rotation, where it would pass for a half turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return matrix is not None and np.linalg.det(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]) < 0


def _displayed(frame: av.VideoFrame, pixel_shape: float, mirrored: bool) -> Image.Image:
    pixels = frame.to_ndarray(width=round(frame.width * pixel_shape), format="rgb24")
    return Image.fromarray(pixels[::-1] if mirrored else pixels).rotate(frame.rotation, expand=True)


def _stated_end(stream: Any) -> float:
    """The time up to which the header promises pictures; 0 if it does not say."""
    kind = stream.container.format.name
    if kind == "avi":
        # FFmpeg scales an AVI's duration to the bytes that are there. One written to a pipe claims 2**30 frames.
        return float(stream.frames * stream.time_base) if stream.frames < 1 << 30 else 0
    if stream.duration:
        # Windows Media states only where the whole file ends, its sound included.
        start = 0 if kind == "asf" else stream.start_time or 0
        return float((start + stream.duration) * stream.time_base)
    with contextlib.suppress(KeyError, ValueError):
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        return 3600 * hours + 60 * minutes + seconds
    return 0


def _decoded(file: Any, stream: Any, start: float) -> Iterator[av.VideoFrame]:
    """Goes on past damage, and raises ValueError for it after the last frame."""
    sound = file.streams.audio if file.format.name == "asf" else ()
    reached, damaged_at, empty = start, None, True
    for packet in file.demux(stream, *sound):
        if packet.stream is stream:
            try:
                frames = packet.decode()
                damaged = packet.is_corrupt or any(frame.is_corrupt for frame in frames)
            except av.InvalidDataError:
                frames, damaged = [], True
            if damaged and damaged_at is None:
                damaged_at = reached
            empty = empty and not frames
            yield from frames
        if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
            reached = max(reached, float((ticks + (packet.duration or 0)) * packet.time_base))
    if empty:
        raise ValueError("a video with no readable frames")
    if reached < (stated := _stated_end(stream)) - _SLACK:
        raise ValueError(f"cut short, after {reached - start:.1f} of its {stated - start:.1f} seconds")
    if damaged_at is not None:
        raise ValueError(f"damaged from about {damaged_at - start:.1f} seconds, so some frames are lost or spoilt")


def read(path: Path) -> Iterator[tuple[float, Callable[[], Image.Image]]]:
    """Each frame's time in seconds, and a function that gives its picture. Raises ValueError if any is missing."""
    try:
        # A playlist under a video's name must not reach the network.
        with av.open(path, options={"protocol_whitelist": "file"}) as file:
            if not file.streams.video:
                raise ValueError("a file with no picture in it")
            # The first can be a cover picture.
            stream: Any = file.streams.best("video") or file.streams.video[0]
            if stream.cctx is None:
                raise ValueError("a picture or video in a coding that cannot be read")
            stream.cctx.options = {"max_pixels": str(LARGEST_IMAGE)}
            start, step = (file.start_time or 0) / av.time_base, float(1 / (stream.guessed_rate or 25))
            time, mirrored = -step, None
            for frame in _decoded(file, stream, start):
                ticks = frame.best_effort_timestamp
                stamp = time + step if ticks is None else float(ticks * stream.time_base) - start
                if stamp < time - _SLACK:
                    # Joined recordings each bring their own clock.
                    start, stamp = start + stamp - time - step, time + step
                time, mirrored = max(stamp, time), _mirrored(frame) if mirrored is None else mirrored
                yield time, functools.partial(_displayed, frame, float(stream.sample_aspect_ratio or 1), mirrored)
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
