"""Accuracy and its relatives."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Scores(NamedTuple):
    """A model's answers for some images of a set."""

    positions: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray
    copied: np.ndarray | None = None
    """Which images have an exact copy among the training images."""
    single_view: np.ndarray | None = None
    """The answers from the centre crop alone, where several views were averaged."""

    def subset(self, keep: np.ndarray) -> "Scores":
        return self._replace(**{name: column[keep] for name, column in self._asdict().items() if column is not None})


def wilson_interval(right: int, count: int) -> list[float]:
    """The 95% interval of a proportion."""
    z = 1.959964
    half = z * math.sqrt(right * (count - right) / count + z * z / 4)
    return [min(max((right + z * z / 2 + side * half) / (count + z * z), 0), 1) for side in (-1, 1)]


def accuracy(right: int, count: int) -> dict[str, Any]:
    return {"accuracy": right / count, "interval": wilson_interval(right, count), "count": count}


def _accuracy(right: np.ndarray) -> dict[str, Any]:
    return accuracy(int(right.sum()), len(right))


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 15) -> float:
    """The gap between confidence and accuracy, averaged over equal-width bins of confidence (Guo et al. 2017)."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, confidence - right)).sum() / len(right))


def summarize(scores: Scores, classes: Sequence[str]) -> dict[str, Any]:
    """A split's entry in `results.json`. A class with no image has no recall, and no part in the mean."""
    answers = scores.probabilities.argmax(-1)
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (scores.labels, answers), 1)
    columns = zip(
        classes, confusion.diagonal().tolist(), confusion.sum(1).tolist(), confusion.sum(0).tolist(), strict=True
    )
    by_class = {
        name: {
            "count": true,
            "precision": _ratio(hits, said),
            "recall": _ratio(hits, true),
            "f1": _ratio(2 * hits, true + said),
        }
        for name, hits, true, said in columns
    }
    right = answers == scores.labels
    summary = _accuracy(right)
    summary["mean_class_recall"] = float(np.mean([row["recall"] for row in by_class.values() if row["count"]]))
    summary["calibration_error"] = calibration_error(scores.probabilities.max(-1), right)
    if scores.copied is not None and not scores.copied.all():
        summary["without_duplicates"] = _accuracy(right[~scores.copied])
    if scores.single_view is not None:
        summary["single_view"] = _accuracy(scores.single_view == scores.labels)
    return summary | {"by_class": by_class, "confusion": confusion.tolist()}


def paired_difference(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """The difference in accuracy on the same images, and half its 95% interval. Each is [seeds, images], 1 if right."""
    gains = ours.mean(0) - theirs.mean(0)
    return float(gains.mean()), float(1.959964 * gains.std() / max(len(gains) - 1, 1) ** 0.5)


def mean_and_spread(values: Sequence[float]) -> dict[str, Any]:
    """The spread is the sample standard deviation; None for one value."""
    return {"mean": float(np.mean(values)), "spread": float(np.std(values, ddof=1)) if len(values) > 1 else None}
