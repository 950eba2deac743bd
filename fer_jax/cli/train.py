"""`fer-jax train`, `sweep` and `evaluate`."""

import re
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fer_jax import config as configs
from fer_jax import load_model
from fer_jax.cli import compare, data
from fer_jax.errors import UserError
from fer_jax.models.folder import locate
from fer_jax.reports.results import headlines
from fer_jax.training import devices, folder


def _workdir(options: Namespace, kind: str = "") -> Path:
    overrides = {key: text for key, text in options.overrides.items() if key not in folder.RUNTIME_KEYS}
    name = "-".join(filter(None, [Path(options.config).stem, kind, configs.label(overrides)]))
    return options.workdir or Path("runs") / name


def _announce(results: Mapping[str, Any], place: Path) -> None:
    if devices.is_writer():
        print(*headlines(results), f"Report: {place / 'report.html'}", sep="\n")


def train(options: Namespace) -> None:
    from fer_jax.training import run

    config = configs.override(configs.load(options.config), options.overrides)
    _announce(run.train(config.to_dict(), _workdir(options)), _workdir(options))


def sweep(options: Namespace) -> None:
    from fer_jax.training.sweep import sweep

    grid = {}
    for request in [*options.grid, *([f"seed={options.seeds}"] if options.seeds else [])]:
        key, equals, values = request.partition("=")
        if not equals:
            raise UserError(f"--grid takes KEY=A,B, not {request!r}")
        # A comma inside brackets belongs to a list.
        grid[key] = re.split(r",(?![^(\[]*[)\]])", values)
    if not grid:
        raise UserError("nothing to sweep; pass --grid KEY=A,B or --seeds 0,1,2")
    workdir = _workdir(options, "sweep")
    places = sweep(configs.override(configs.load(options.config), options.overrides), grid, workdir)
    if devices.is_writer():
        compare.show(places, workdir / "compare.png")
    if diverged := sum(not folder.finished(place) for place in places):
        raise UserError(f"{diverged} of the {len(places)} points diverge; the table has the others")


def evaluate(options: Namespace) -> None:
    from fer_jax.training.evaluate import evaluate

    model = load_model(options.model)
    source, _ = data.source_of(options, (), model.detector, model.aligned)
    run = locate(options.model).resolve().parent
    _announce(evaluate(model, source, options.output, options.split, run), options.output)
