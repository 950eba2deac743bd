"""What a run or an evaluation leaves behind: `predictions.csv`, `report.html` and, last, `results.json`."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fer_jax import files
from fer_jax.data.names import SPLITS
from fer_jax.data.packed import FaceSet
from fer_jax.reports import metrics
from fer_jax.reports.metrics import Scores

_COLUMNS = ("split", "image", "subject", "label", "predicted")


def _rows(faces: FaceSet, classes: Sequence[str], scores: Mapping[str, Scores]) -> Iterator[Sequence[object]]:
    yield (*_COLUMNS, *classes)
    for split, part in scores.items():
        for position, probabilities in zip(part.positions, part.probabilities, strict=True):
            row = faces.rows[position]
            yield (split, row.name, row.subject, row.label, classes[probabilities.argmax()], *probabilities)


def _read(folder: Path, split: str) -> list[list[str]]:
    with (folder / "predictions.csv").open(newline="", encoding="utf-8") as file:
        return [row for row in csv.reader(file) if row[0] == split]


def read_probabilities(folder: Path, split: str) -> np.ndarray:
    """A split's rows of `predictions.csv`, as [images, classes]."""
    return np.array([row[len(_COLUMNS) :] for row in _read(folder, split)], np.float32)


def read_right(folder: Path, split: str) -> np.ndarray:
    """Whether each image of a split was answered rightly."""
    return np.array([row[3] == row[4] for row in _read(folder, split)])


def write(
    folder: Path,
    faces: FaceSet,
    classes: Sequence[str],
    scores: Mapping[str, Scores],
    extras: Mapping[str, Any],
    history: Sequence[dict[str, Any]] = (),
    suspects: Scores | None = None,
) -> dict[str, Any]:
    """`extras` joins the results; an entry named like a split joins that split's. `suspects` are the gate's."""
    from fer_jax.reports import page

    results = {"classes": list(classes), **extras, "data": faces.facts()}
    for name, part in scores.items():
        results[name] = metrics.summarize(part, classes) | extras.get(name, {})
    if scores:
        files.write_csv(folder / "predictions.csv", _rows(faces, classes, scores))
    if suspects:
        results["suspected_labels"] = len(suspects.positions)
        files.write_csv(folder / "suspected_labels.csv", _rows(faces, classes, {"train": suspects}))
    html = page.render(folder.absolute().name, results, headlines(results), faces, scores, history, suspects)
    files.write_text(folder / "report.html", html)
    files.write_json(folder / "results.json", results)
    return results


def headlines(results: Mapping[str, Any]) -> list[str]:
    """The figures in sentences, for the terminal and the top of the report."""
    lines = []
    for name in filter(results.__contains__, SPLITS):
        split = results[name]
        low, high = split["interval"]
        line = f"{name}: accuracy {split['accuracy']:.2%} (95% interval {low:.1%} to {high:.1%})"
        line += f" on {split['count']:,} images, mean class recall {split['mean_class_recall']:.2%}"
        if (fresh := split.get("without_duplicates")) and fresh["count"] < split["count"]:
            line += (
                f"; {fresh['accuracy']:.2%} without the {split['count'] - fresh['count']:,} copies of training images"
            )
        if single := split.get("single_view"):
            line += f"; {single['accuracy']:.2%} from the centre crop alone"
        if folds := split.get("folds"):
            line += (
                f"; over {len(folds['accuracies'])} folds, mean {folds['mean']:.2%} and spread {folds['spread']:.2%}"
            )
        lines.append(line)
    if checked := results.get("verification"):
        lines.append(f"verification: accuracy {checked['accuracy']:.2%} on {checked['pairs']:,} pairs of unseen people")
    if results.get("shares_people"):
        lines.append("These splits share people, so the figures overstate accuracy on new faces.")
    if left_out := results.get("left_out"):
        counts = ", ".join(f"{name} ({count:,})" for name, count in left_out.items())
        lines.append(f"Left out, since the model lacks these classes: {counts}.")
    if absent := results.get("absent_classes"):
        lines.append(f"Not in this set, though the model may answer them: {', '.join(absent)}.")
    return lines
