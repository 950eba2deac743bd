"""Scoring a saved model on any set, with classes matched by name."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fer_jax.data import splits
from fer_jax.data.packed import FaceSet
from fer_jax.data.prepare import Job
from fer_jax.data.source import Source
from fer_jax.errors import UserError, require_one_of
from fer_jax.models.folder import Division, Model
from fer_jax.progress import log
from fer_jax.reports import results as reports
from fer_jax.training import devices, folder, scoring
from fer_jax.training.settings import section


def _recorded_in(run: Path) -> Division | None:
    """The division of a model whose `model.json` has none, if it is still in its run folder."""
    # Any project may have a config.json beside its copy of a model.
    if not all((run / name).exists() for name in ("config.json", "model", "report.html", "results.json")):
        return None
    config, fold = folder.read_config(run), re.fullmatch(r"fold_(\d+)", run.name)
    if bool(config["data"]["folds"]) != bool(fold):
        return None
    return Division(config["inputs"]["data"], config["data"], int(fold[1]) - 1 if fold else None)


def _as_in_training(division: Division | None, faces: FaceSet) -> splits.Splits:
    """The splits of the model's own set; nothing for any other."""
    if not division or division.data != faces.digest:
        return {}
    log.info("The model trained on this set, so it is split as it was then")
    return splits.divide(faces, section(splits.Protocol, division.protocol), division.fold)


def evaluate(
    model: Model, source: Source, output: Path, wanted: Sequence[str] = (), run: Path | None = None
) -> dict[str, Any]:
    """Scores the `wanted` splits; by default all but train. Images of classes that the model lacks are left out.

    `run` is the folder that holds the model, which tells what it trained on if the model does not.
    """
    if (output / "config.json").exists() or (output / "model.json").exists():
        raise UserError(f"{output} is a run or model folder, whose files would be replaced; choose another --output")
    job = Job(source, model.blueprint.preprocessing.framing, "PATH")
    job.require_outside(output)
    faces = job.load()
    published = splits.published(faces)
    division = _as_in_training(model.division or (_recorded_in(run) if run else None), faces) or published
    parts = published | division
    for name in wanted:
        require_one_of("--split", name, parts)
    chosen = {name: parts[name] for name in wanted or [name for name in division if name != "train"] or division}
    known = np.isin(faces.column("label"), model.classes)
    if not any(known[part].any() for part in chosen.values()):
        ours, theirs = ", ".join(model.classes[:12]), ", ".join(faces.classes[:12])
        raise UserError(f"the model ({ours}) and {source.path} ({theirs}) have no class in common")

    mesh = devices.mesh(devices.visible())
    variables, scores = devices.replicate(model.variables, mesh), {}
    for name, part in chosen.items():
        if known[part].any():
            trained_on = splits.contents(faces, parts["train"]) if "train" in parts.keys() - {name} else None
            scores[name] = scoring.score(model.blueprint, variables, faces, part[known[part]], mesh, trained_on)
    left_out = collections.Counter(faces.rows[i].label for part in chosen.values() for i in part[~known[part]])
    absent = [name for name in model.classes if name not in faces.classes]
    return reports.write(output, faces, model.classes, scores, {"left_out": dict(left_out), "absent_classes": absent})
