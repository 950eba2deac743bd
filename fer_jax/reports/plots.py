"""Plots. Users' text in them stays text."""

import contextlib
import io
import textwrap
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, PercentFormatter
from PIL import Image

from fer_jax import files
from fer_jax.reports import fonts

_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
}
_CURVES = {
    "Loss": ("loss", "validation_loss"),
    "Accuracy": ("accuracy", "validation_accuracy"),
    "Learning rate": ("rate",),
    "Penalty": ("penalty",),
    "Norm of each pull": ("penalty_pull", "decay_pull"),
    "Weighted drift from the anchor": ("drift",),
    "Graph loss": ("graph_loss",),
    "Share dropped by the gate": ("dropped",),
}
# Matplotlib's settings are global, and runs side by side plot from threads.
_turn = threading.Lock()


@contextlib.contextmanager
def _figure(width: float, height: float, texts: Iterable[str] = ()) -> Iterator[Figure]:
    """`texts` are the user's, and choose the fonts."""
    families = dict.fromkeys(["DejaVu Sans", *(fonts.family(text) for text in texts if not text.isascii())])
    with _turn, matplotlib.rc_context(_STYLE | {"font.family": list(families)}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def _svg(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return buffer.getvalue()


def _plain_log_labels(axis: Any) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def curves(history: Sequence[Mapping[str, Any]]) -> bytes:
    """An SVG of each logged figure by epoch."""
    panels = {title: names for title, names in _CURVES.items() if names[0] in history[0]}
    rows = -(-len(panels) // 3)
    with _figure(10, 2.6 * rows) as figure:
        # Every run draws this, and fitting its margins to the labels would take longer than drawing it.
        figure.set_layout_engine(None)
        figure.subplots_adjust(0.09, 0.18 / rows, 0.985, 1 - 0.16 / rows, wspace=0.42, hspace=0.5)
        for place, (title, names) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(rows, 3, place, title=title, xlabel="epoch")
            for name in filter(history[0].__contains__, names):
                label = name.split("_")[0] if "_" in name else "training"
                axes.plot(*zip(*((line["epoch"], line[name]) for line in history), strict=True), ".-", label=label)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            if len(names) > 1:
                axes.legend()
        return _svg(figure)


def importance(layers: Mapping[str, float]) -> bytes:
    """An SVG of each layer's mean importance, labelled by stage."""
    stages = [name.split("/")[0] for name in layers]
    is_norm = np.array(["norm" in name.rsplit("/", 1)[-1] for name in layers])
    places, values = np.arange(len(layers)), np.array(list(layers.values()))
    with _figure(10, 3.2) as figure:
        axes = figure.add_subplot(ylabel="mean importance", yscale="log" if values.max() > 0 else "linear")
        for label, chosen in (("filters", ~is_norm), ("norms", is_norm)):
            axes.bar(places[chosen], values[chosen], label=label)
        names = list(dict.fromkeys(stages))
        axes.set_xticks([stages.index(name) for name in names], names, rotation=45, ha="right")
        _plain_log_labels(axes.yaxis)
        figure.legend(loc="outside upper right", ncols=2)
        return _svg(figure)


def sweep(
    path: Path, key: str, values: Sequence[str], panels: Mapping[str, Mapping[str, Mapping[int, Any]]], legend: str
) -> None:
    """Accuracy against a swept value, with the spread over seeds.

    `panels` holds figures by split, by line, and by position in `values`, which are evenly spaced.
    """
    labels = list(dict.fromkeys(label for lines in panels.values() for label in lines))
    with _figure(3 + 4 * len(panels), 3.8, [*values, *labels]) as figure, files.replacing(path) as draft:
        handles = {}
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, (split, lines) in zip(row, panels.items(), strict=True):
            for label, points in lines.items():
                means, spreads = ([point[name] or 0 for point in points.values()] for name in ("mean", "spread"))
                style = f"C{labels.index(label) % 10}{'osD^'[labels.index(label) // 10 % 4]}-"
                handles[label] = axes.errorbar(list(points), means, spreads, fmt=style, capsize=3 * any(spreads))
            axes.set(xlabel=key, ylabel=f"{split} accuracy")
            axes.set_xticks(range(len(values)), [textwrap.fill(value, max(48 // len(values), 8)) for value in values])
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        if legend:
            figure.legend(handles.values(), handles.keys(), title=legend, loc="outside right upper", alignment="left")
        figure.savefig(draft, dpi=150)


def contact_sheet(path: Path, rows: Mapping[str, np.ndarray]) -> None:
    """A row of uint8 faces for each name."""
    columns = max(map(len, rows.values()))
    with _figure(2 + 0.7 * columns, 0.2 + 0.7 * len(rows), rows) as figure, files.replacing(path) as draft:
        for axes, (name, faces) in zip(figure.subplots(len(rows), squeeze=False)[:, 0], rows.items(), strict=True):
            axes.imshow(np.hstack(list(faces)).squeeze(), cmap="gray", vmin=0, vmax=255)
            axes.set(xlim=(-0.5, columns * faces.shape[2] - 0.5), xticks=[], yticks=[], frame_on=False)
            axes.set_ylabel(name, rotation=0, ha="right", va="center")
        figure.savefig(draft, dpi=120)


def timeline(path: Path, times: np.ndarray, faces: Mapping[str, np.ndarray], classes: Sequence[str]) -> None:
    """Each face's [times, classes] probabilities, which are NaN where it was not seen."""
    height = max(0.6 + 2 * len(faces), 0.22 * len(classes))
    with _figure(9, height, classes) as figure, files.replacing(path) as draft:
        panels = figure.subplots(len(faces), sharex=True, squeeze=False)[:, 0]
        for axes, (name, probabilities) in zip(panels, faces.items(), strict=True):
            lines = axes.plot(times, probabilities, ".-", markersize=2, linewidth=1.3)
            axes.set(ylabel=name, ylim=(-0.02, 1.02))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        panels[-1].set_xlabel("seconds")
        figure.legend(lines, classes, loc="outside right upper")
        figure.savefig(draft, dpi=130)


class Panel(NamedTuple):
    picture: Image.Image
    caption: str
    heat: np.ndarray | None = None


def heat_sheet(path: Path, titles: Sequence[str], rows: Sequence[Sequence[Panel]]) -> None:
    """A grid of pictures, each under its heat map if it has one."""
    texts = [*titles, *(panel.caption for row in rows for panel in row)]
    with _figure(1.9 * len(titles), 0.4 + 2.05 * len(rows), texts) as figure, files.replacing(path) as draft:
        grid = figure.subplots(len(rows), len(titles), squeeze=False)
        for axes, panel in zip(grid.flat, (panel for row in rows for panel in row), strict=True):
            axes.imshow(panel.picture, cmap="gray", vmin=0, vmax=255, extent=(0, 1, 0, 1))
            if panel.heat is not None:
                axes.imshow(
                    panel.heat, "turbo", vmin=0, vmax=1, alpha=0.45, interpolation="bilinear", extent=(0, 1, 0, 1)
                )
            axes.set(xticks=[], yticks=[], frame_on=False, xlabel=panel.caption)
        for axes, title in zip(grid[0], titles, strict=True):
            axes.set_title(title, fontsize=8)
        figure.savefig(draft, dpi=130)
