"""Scoring a saved model on any set, with classes matched by name."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fer_jax.data import splits
from fer_jax.data.prepare import Job
from fer_jax.data.source import Source
from fer_jax.errors import UserError, require_one_of
from fer_jax.models import Model
from fer_jax.reports import results as reports
from fer_jax.training import devices, scoring


def evaluate(model: Model, source: Source, output: Path, wanted: Sequence[str] = ()) -> dict[str, Any]:
    """Scores the `wanted` splits; by default all but train. Images of classes that the model lacks are left out."""
    if (output / "config.json").exists() or (output / "model.json").exists():
        raise UserError(f"{output} is a run or model folder, whose files would be replaced; choose another --output")
    job = Job(source, model.blueprint.preprocessing.framing, "PATH")
    job.require_outside(output)
    faces = job.load()
    parts = splits.published(faces)
    for name in wanted:
        require_one_of("--split", name, parts)
    chosen = {name: parts[name] for name in wanted or [name for name in parts if name != "train"] or parts}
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
