"""One row for each face of each video."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fer_jax import files
from fer_jax.inference.pipeline import Result


@dataclasses.dataclass
class _Totals:
    first: float
    last: float
    probabilities: np.ndarray
    frames: int = 0


class Summary:
    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = classes
        self._videos: dict[str, dict[int | None, _Totals]] = {}

    def add(self, result: Result) -> None:
        if (time := result.frame.time) is None:
            return
        faces = self._videos.setdefault(result.frame.source.name, {})
        for row in result.rows:
            if row.prediction:
                totals = faces.setdefault(row.face, _Totals(time, time, np.zeros(len(self.classes))))
                totals.last, totals.frames = time, totals.frames + 1
                # Rounded as in the table, so that going on from one gives the same sums.
                totals.probabilities += [round(value, 6) for value in row.prediction.probabilities.values()]

    def _rows(self) -> Iterator[Sequence[object]]:
        yield "source", "face", "frames", "first_time", "last_time", "label", *self.classes
        for name, faces in self._videos.items():
            if not faces:
                yield name, "", 0, *[""] * (3 + len(self.classes))
            for face, totals in faces.items():
                mean, times = totals.probabilities / totals.frames, (round(totals.first, 6), round(totals.last, 6))
                yield name, face, totals.frames, *times, self.classes[mean.argmax()], *mean.round(6).tolist()

    def write(self, path: Path) -> None:
        files.write_csv(path, self._rows())
