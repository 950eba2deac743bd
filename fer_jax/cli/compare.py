"""`fer-jax compare`."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from flax import traverse_util

from fer_jax import files
from fer_jax.errors import UserError
from fer_jax.reports.compare import Comparison, Finished
from fer_jax.reports.results import read_right
from fer_jax.training import folder


def compare(options: Namespace) -> None:
    places, plot = [], options.plot
    for path in options.runs:
        inside = [path] if (path / "config.json").is_file() else sorted(p.parent for p in path.glob("*/config.json"))
        if not inside:
            raise UserError(f"{path} is neither a run folder nor a folder of runs")
        if inside != [path] and len(options.runs) == 1:
            plot = plot or path / "compare.png"
        places += [place for place in inside if place == path or not place.name.startswith("stage1-")]
    show(list(dict.fromkeys(places)), plot, over_first_run=len(options.runs) > 1)


def _finished(place: Path) -> Finished:
    results = files.read_json(place / "results.json")
    right = {split: read_right(place, split) for split in ("validation", "test") if split in results}
    config = folder.read_config(place)
    return Finished(folder.complete(config), results, right, traverse_util.flatten_dict(config, sep="."))


def show(places: Sequence[Path], plot: Path | None, over_first_run: bool = False) -> None:
    done = [place for place in places if (place / "results.json").is_file()]
    if not done:
        raise UserError("none of these runs has finished")
    comparison = Comparison([*map(_finished, done)], over_first_run)
    print(
        comparison.table(), *(f"Not finished, so left out: {place}" for place in places if place not in done), sep="\n"
    )
    if plot and comparison.keys:
        comparison.plot(plot)
        print(f"Plot: {plot}")
