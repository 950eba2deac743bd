"""Runs side by side: seeds of one setting pooled, and the winner picked on validation data."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fer_jax.reports import metrics

_SPLITS = ("validation", "test")

# Each digest of a run's inputs, and the keys that can name its file.
_SOURCES = {
    "inputs.data": ("data.path", "data.detector_path", "data.ferplus_pixels"),
    "inputs.graph": ("model.triples",),
    "inputs.start": ("model.weights", "pretrain.model", "pretrain.checkpoint", "pretrain.data.path"),
    "inputs.teacher": ("loss.teacher",),
}


class Finished(NamedTuple):
    settings: Mapping[str, Any]
    """By dotted key."""
    results: Mapping[str, Any]
    right: Mapping[str, np.ndarray] | None = None
    """By split, whether each image was answered rightly."""
    config: Mapping[str, Any] | None = None
    """By dotted key, with the paths that `settings` holds only as digests."""


def _order(value: Any) -> tuple[bool, float, str]:
    number = isinstance(value, int | float)
    return not number, value if number else 0, str(value)


def _row(run: Finished, keys: Sequence[str]) -> tuple[str, ...]:
    return tuple(str(run.settings.get(key)) or '""' for key in keys)


def _kinds(runs: Sequence[Finished], keys: Sequence[str]) -> int:
    """How many rows these keys divide the runs into."""
    return len({_row(run, keys) for run in runs})


def _columns(runs: Sequence[Finished], varied: Sequence[str]) -> list[str]:
    """The settings that differ, and each input that tells further runs apart: by its path, if that does as well."""
    keys = [key for key in varied if not key.startswith("inputs.")]
    for digest in (key for key in varied if key.startswith("inputs.")):
        if _kinds(runs, [*keys, digest]) > _kinds(runs, keys):
            paths = (
                path
                for path in _SOURCES.get(digest, ())
                if _kinds(runs, [path]) == _kinds(runs, [path, digest]) == _kinds(runs, [digest])
            )
            keys.append(next(paths, digest))
    return keys


class Comparison:
    """Gains are over the first row, or with `over_first_run` over the row of `runs[0]`."""

    def __init__(self, runs: Sequence[Finished], over_first_run: bool = False) -> None:
        keys = sorted({key for run in runs for key in run.settings} - {"seed"})
        varied = [key for key in keys if _kinds(runs, [key]) > 1]
        runs = [run._replace(settings={**(run.config or {}), **run.settings}) for run in runs]
        self.keys = _columns(runs, varied)
        self.same_images = not {
            "inputs.data",
            "data.seed",
            "data.split",
            "data.folds",
            "data.validation",
            "data.test",
        } & {*varied}
        groups = collections.defaultdict(list)
        for run in sorted(runs, key=lambda run: [_order(run.settings.get(key)) for key in self.keys]):
            groups[_row(run, self.keys)].append(run)
        self.baseline = next(
            values for values, group in groups.items() if not over_first_run or any(run is runs[0] for run in group)
        )
        self.ranks = {
            values: [_order(group[0].settings.get(key)) for key in self.keys] for values, group in groups.items()
        }
        self.counts = {values: len(group) for values, group in groups.items()}
        self.figures = {
            values: {
                split: metrics.mean_and_spread([run.results[split]["accuracy"] for run in group])
                for split in (*_SPLITS, "verification")
                if all(split in run.results for run in group)
            }
            for values, group in groups.items()
        }
        self.right = {
            values: {
                split: np.stack([(run.right or {})[split] for run in group])
                for split in self.figures[values]
                if split in _SPLITS
            }
            for values, group in groups.items()
            if self.same_images and self.keys and all(run.right for run in runs)
        }
        self.shares_people = any(run.results.get("shares_people") for run in runs)

    @property
    def winner(self) -> tuple[str, ...] | None:
        if not all("validation" in figures for figures in self.figures.values()):
            return None
        return max(self.figures, key=lambda values: self.figures[values]["validation"]["mean"])

    def table(self) -> str:
        def cell(figure: Mapping[str, Any] | None) -> str:
            if figure is None:
                return "-"
            return f"{100 * figure['mean']:.2f}" + (
                "" if figure["spread"] is None else f" +- {100 * figure['spread']:.2f}"
            )

        def gain(values: tuple[str, ...], split: str) -> str:
            ours, first = self.right[values], self.right[self.baseline]
            if ours is first or split not in ours.keys() & first.keys():
                return "-"
            mean, half = metrics.paired_difference(ours[split], first[split])
            return f"{100 * mean:+.2f} ({100 * (mean - half):+.2f} to {100 * (mean + half):+.2f})"

        shown = [*_SPLITS, *["verification"] * any("verification" in figures for figures in self.figures.values())]
        paired = _SPLITS if self.right else ()
        rows = [[*self.keys, "runs", *(f"{split} %" for split in shown), *(f"{split} gain" for split in paired)]]
        for values, figures in self.figures.items():
            cells = [*(cell(figures.get(split)) for split in shown), *(gain(values, split) for split in paired)]
            rows.append([*values, str(self.counts[values]), *cells])
        lines = [*aligned(rows)]
        if paired:
            lines.append(
                "A gain is over the row without one, in points, with its 95% interval from pairing the images."
            )
        if self.keys and self.winner:
            chosen = ", ".join(f"{key}={value}" for key, value in zip(self.keys, self.winner, strict=True))
            lines.append(f"Best on validation data: {chosen}")
        elif self.keys:
            lines.append("No winner: not every run has validation data, and test data picks nothing.")
        if not self.same_images:
            lines.append("These runs differ in their data or in how it was split or framed.")
        if self.shares_people:
            lines.append("Some of these splits share people.")
        return "\n".join(lines)

    def plot(self, path: Path) -> None:
        """Accuracy against the key with the most values, with a line for each setting of the others."""
        from fer_jax.reports import plots

        axis = max(range(len(self.keys)), key=lambda i: len({values[i] for values in self.figures}))
        in_order = sorted(self.figures, key=lambda values: self.ranks[values][axis])
        ticks = list(dict.fromkeys(values[axis] for values in in_order))
        lines: dict[str, dict[str, dict[int, Any]]] = collections.defaultdict(lambda: collections.defaultdict(dict))
        for values, figures in self.figures.items():
            others = ", ".join(value for i, value in enumerate(values) if i != axis)
            for split in filter(figures.__contains__, _SPLITS):
                lines[split][others][ticks.index(values[axis])] = figures[split]
        plots.sweep(path, self.keys[axis], ticks, lines, ",\n".join(self.keys[:axis] + self.keys[axis + 1 :]))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Rows of cells as lines of even columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
