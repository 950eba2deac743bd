"""A grid of config values and seeds, with a run folder for each point."""

import copy
import functools
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from fer_jax import config as configs
from fer_jax.errors import DivergenceError, UserError
from fer_jax.progress import log
from fer_jax.training import devices
from fer_jax.training.run import Run

_VALIDATION_SHARE = 0.1


def _attempt(run: Run, group: devices.Devices) -> None:
    """A grid of rates and strengths often has a corner that diverges, which should not cost the rest."""
    try:
        run.run(group)
    except DivergenceError as error:
        log.warning("%s is left out: %s", run.workdir.name, error)


def sweep(config: ConfigDict, grid: Mapping[str, Sequence[str]], workdir: Path) -> list[Path]:
    """Runs every point that is not finished, one to a device, and gives all their folders.

    A point that diverges stays unfinished.
    """
    if (workdir / "config.json").exists():
        raise UserError(f"{workdir} holds a single run; choose another --workdir")
    runs: dict[str, Run] = {}
    for values in itertools.product(*grid.values()):
        point, overrides = copy.deepcopy(config), dict(zip(grid, values, strict=True))
        configs.override(point, overrides)
        # The winner is picked on validation data, so a set without any gives up part of its training split.
        point.data.validation = point.data.validation or _VALIDATION_SHARE
        name = configs.label(overrides)
        runs[name] = Run(point.to_dict(), workdir / name, home=workdir.absolute().parent)

    group = devices.visible(config.train.devices)
    for run in runs.values():
        run.require_divisible(devices.shares(group, len(runs))[0])
    staged = [(run.first, run.settings.penalty) for run in runs.values() if run.first]
    for first, penalty in {(one.digest, own.source, own.samples): (one, own) for one, own in staged}.values():
        first.run(group)
        first.estimate(penalty)
    devices.run_all([functools.partial(_attempt, run) for run in runs.values()], group)
    return [run.workdir for run in runs.values()]
