"""Frames in, rows out, in order and in constant memory."""

import collections
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from PIL import Image

from fer_jax.data import images
from fer_jax.inference.frames import Frame
from fer_jax.inference.predictor import Cut, Predictor
from fer_jax.inference.table import Row
from fer_jax.inference.tracking import Tracker

T = TypeVar("T")
U = TypeVar("U")

_THREADS = min(os.cpu_count() or 1, 8)
_HELD_PIXELS = 30_000_000


class Result(NamedTuple):
    frame: Frame
    rows: list[Row]
    size: tuple[int, int] | None = None
    image: Image.Image | None = None
    recorded: bool = False
    """The rows are from an earlier attempt, and in the table already."""


def _ahead(function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """`map`, on threads that keep a few items ahead."""
    waiting: collections.deque[Future[U]] = collections.deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * _THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


class Pipeline:
    """
    Args:
        predictor: The model and its detector.
        cropped: Each picture is one face.
        largest: Only each frame's largest face.
        keep_images: Results carry their pictures.
        live: Each frame is answered before the next is read.
    """

    def __init__(
        self, predictor: Predictor, cropped: bool, largest: bool, keep_images: bool = False, live: bool = False
    ) -> None:
        self.predictor, self.cropped, self.largest = predictor, cropped, largest
        self.keep_images, self.live = keep_images, live
        self.detector = "" if cropped else predictor.detector_in_use

    def run(self, frames: Iterable[Frame], recorded: Iterable[list[Row]] = ()) -> Iterator[Result]:
        """`recorded` holds the rows of the first frames, which are then not looked at again."""
        jobs = zip(frames, itertools.chain(recorded, itertools.repeat([])), strict=False)
        looked = map(self._look, jobs) if self.live else _ahead(self._look, jobs)
        results = itertools.chain.from_iterable(map(self._answer, self._batches(looked)))
        for _, same_source in itertools.groupby(results, lambda result: result.frame.source):
            tracker = Tracker()
            for result in same_source:
                boxes = [row.prediction.box for row in result.rows if row.prediction]
                numbers = tracker.number(boxes, result.frame.time or 0)
                result.rows[: len(boxes)] = (row._replace(face=n) for row, n in zip(result.rows, numbers, strict=False))
                yield result

    def _look(self, job: tuple[Frame, list[Row]]) -> tuple[Result, list[Cut]]:
        source, recorded = job
        # Without its way to the pixels, a frame that waits for its batch holds no memory.
        frame = source._replace(load=Image.Image)
        if recorded:
            # A video is drawn again from its start, since a file cannot be continued.
            image = source.load() if self.keep_images and frame.time is not None else None
            return Result(frame, recorded, None, image, recorded=True), []
        row = Row(frame.source.name, frame.number, frame.time, None, "no_face", None, self.detector)
        try:
            image = source.load()
        except (OSError, ValueError) as error:
            return Result(frame, [row._replace(status="unreadable", error=images.cause(error))]), []
        result = Result(frame, [row], image.size, image if self.keep_images else None)
        return result, self.predictor.cut(image, self.cropped, self.largest)

    def _batches(self, looked: Iterable[tuple[Result, list[Cut]]]) -> Iterator[list[tuple[Result, list[Cut]]]]:
        most = 1 if self.live else self.predictor.blueprint.preprocessing.batch_size
        batch, count, pixels = [], 0, 0
        for result, cuts in looked:
            batch.append((result, cuts))
            count, pixels = (
                count + len(cuts),
                pixels + (result.image.width * result.image.height if result.image else 0),
            )
            if max(count, len(batch)) >= most or pixels > _HELD_PIXELS:
                yield batch
                batch, count, pixels = [], 0, 0
        yield batch

    def _answer(self, batch: list[tuple[Result, list[Cut]]]) -> Iterator[Result]:
        answers = iter(self.predictor.answer([cut for _, cuts in batch for cut in cuts]))
        for result, cuts in batch:
            rows = [result.rows[0]._replace(status="ok", prediction=next(answers)) for _ in cuts]
            yield result._replace(rows=rows or result.rows)
