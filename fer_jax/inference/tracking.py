"""Keeping a face's number from frame to frame, by where it is and not by who it is."""

import math
from collections.abc import Sequence

from fer_jax.inference.predictor import Box

MEMORY = 2.0
"""The seconds for which a face that is not found keeps its number."""


def _distance(a: Box, b: Box) -> float:
    """In face widths. Twice the size counts as 0.7."""
    sizes = max(*a[2:], 1), max(*b[2:], 1)
    centres = [(x + width / 2, y + height / 2) for x, y, width, height in (a, b)]
    return math.hypot(math.dist(*centres) / max(sizes), math.log(sizes[0] / sizes[1]))


class Tracker:
    def __init__(self) -> None:
        self._tracks: dict[int, tuple[Box, float]] = {}
        self._count, self._time = 0, 0.0

    def number(self, boxes: Sequence[Box], time: float) -> list[int]:
        """The nearest pairs are matched first, up to a face's width apart. A number is never given out twice."""
        # The frame before always counts, however slowly frames are sampled.
        oldest, self._time = min(time - MEMORY, self._time), time
        self._tracks = {number: track for number, track in self._tracks.items() if track[1] >= oldest}
        pairs = [
            (_distance(box, known), i, number)
            for i, box in enumerate(boxes)
            for number, (known, _) in self._tracks.items()
        ]
        numbers: dict[int, int] = {}
        for distance, i, number in sorted(pairs):
            if distance <= 1 and i not in numbers and number not in numbers.values():
                numbers[i] = number
        for i, box in enumerate(boxes):
            if i not in numbers:
                numbers[i], self._count = self._count, self._count + 1
            self._tracks[numbers[i]] = box, time
        return [numbers[i] for i in range(len(boxes))]
