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
from fer_jax.models import Model
from fer_jax.progress import log
from fer_jax.reports import results as reports
from fer_jax.training import devices, folder, scoring
from fer_jax.training.settings import section


def _division(run: Path, faces: FaceSet) -> splits.Splits:
    """How a run divided this set; nothing unless that is a run folder, and this its set."""
    # Any project may have a config.json beside its copy of a model.
    if not all((run / name).exists() for name in ("config.json", "model", "report.html", "results.json")):
        return {}
    config, fold = folder.read_config(run), re.fullmatch(r"fold_(\d+)", run.name)
    protocol = section(splits.Protocol, config["data"])
    if config["inputs"]["data"] != faces.digest or bool(protocol.folds) != bool(fold):
        return {}
    log.info("The model trained on this set, so it is split as in %s", run)
    return splits.divide(faces, protocol, int(fold[1]) - 1 if fold else None)


def evaluate(
    model: Model, source: Source, output: Path, wanted: Sequence[str] = (), run: Path | None = None
) -> dict[str, Any]:
    """Scores the `wanted` splits; by default all but train. Images of classes that the model lacks are left out.

    `run` is the folder that holds the model, and tells which images it trained on.
    """
    if (output / "config.json").exists() or (output / "model.json").exists():
        raise UserError(f"{output} is a run or model folder, whose files would be replaced; choose another --output")
    job = Job(source, model.blueprint.preprocessing.framing, "PATH")
    job.require_outside(output)
    faces = job.load()
    published = splits.published(faces)
    division = (run and _division(run, faces)) or published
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
