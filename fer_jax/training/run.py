"""A run: its data, its first stage if it has one, and one training or a cross-validation."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax

from fer_jax import files
from fer_jax.data import splits
from fer_jax.data.prepare import Job
from fer_jax.errors import UserError
from fer_jax.models import Blueprint, pretrained
from fer_jax.models import folder as model_folder
from fer_jax.progress import log
from fer_jax.reports import folds as fold_reports
from fer_jax.reports import results as reports
from fer_jax.training import anchor, calibration, devices, folder, norms, scoring, start, stop
from fer_jax.training.first_stage import FirstStage
from fer_jax.training.loop import Loop
from fer_jax.training.settings import Penalty, Settings, first_stage_config


def _require_a_basis(penalty: Penalty, first: FirstStage | None, origin: start.Origin) -> None:
    if penalty.source in ("fisher", "mas") and not first:
        raise UserError(
            f"importance.source={penalty.source} needs the identity set of a stage 1: set pretrain.data.path"
        )
    if penalty.strength and not (first or isinstance(origin, Path) or (origin and penalty.source == "uniform")):
        raise UserError(
            "importance.strength needs a first stage: set pretrain.data.path or pretrain.checkpoint, "
            "or the strength to 0"
        )


class Run:
    """Making one checks every setting and path and reads the data, so that no stage trains before a refusal.

    Args:
        config: A config's values.
        workdir: The run folder.
        home: Where stage 1's folder goes; beside the workdir by default.
    """

    def __init__(self, config: Mapping[str, Any], workdir: Path, home: Path | None = None) -> None:
        config, self.origin = start.origin(config)
        self.workdir, self.settings = workdir, Settings.of(config)
        settings, first_config = self.settings, first_stage_config(config)
        job = Job(settings.source, settings.preprocessing.framing)
        job.require_outside(workdir)
        weights = self.origin if isinstance(self.origin, pretrained.Pretrained) else None
        self.first = FirstStage(first_config, weights) if first_config else None
        _require_a_basis(settings.penalty, self.first, self.origin)
        self.retention = config["pretrain"]["retention"]
        if self.retention and not (self.first and self.first.pairs):
            raise UserError("pretrain.retention needs a first stage with pairs: LFW as its data, or pretrain.pairs")

        self.faces = job.load()
        folds: list[int | None] = [*range(settings.protocol.folds)] or [None]
        self.divisions = [splits.divide(self.faces, settings.protocol, fold) for fold in folds]
        for division in self.divisions:
            start.check(settings, self.faces, division)
        Blueprint(settings.architecture, settings.preprocessing, self.faces.classes).check()
        if self.first:
            self.first.load(home or workdir.absolute().parent)
        origin = self.origin / "weights.safetensors" if isinstance(self.origin, Path) else weights and weights.path
        inputs = {
            "data": self.faces.digest,
            "start": self.first.digest if self.first else origin and files.file_digest(origin),
            "graph": files.digest(settings.architecture.triples),
            **start.teacher_input(settings),
        }
        self.config, self.estimate = {**config, "inputs": inputs}, None

    def require_divisible(self, group: devices.Devices) -> None:
        share = devices.shares(group, len(self.divisions))[0]
        devices.require_divisible("train.batch_size", self.settings.training.batch_size, share)

    def run(self, group: devices.Devices) -> dict[str, Any]:
        """Trains whatever is not finished, and gives the results."""
        self.require_divisible(group)
        with folder.claim(self.workdir, self.config):
            if not folder.finished(self.workdir):
                if self.first:
                    self.origin = self.first.run(group)
                    self.estimate = self.first.estimate(self.settings.penalty)
                facts = self.faces.facts()
                counts = f"{len(self.faces):,} images of {len(self.faces.classes):,} classes ({facts['format']})"
                log.info("%s", " ".join([f"{self.workdir.name}: {counts}.", *facts["notes"]]))
                if self.settings.protocol.folds:
                    self._cross_validate(group)
                else:
                    self._train(self.workdir, None, group)
        return files.read_json(self.workdir / "results.json")

    def _cross_validate(self, group: devices.Devices) -> None:
        places = [self.workdir / f"fold_{number:02d}" for number in range(1, len(self.divisions) + 1)]
        if devices.is_writer():
            fold_reports.write_assignment(self.workdir, self.faces, places, self.divisions)

        def fold(number: int, place: Path, share: devices.Devices) -> None:
            with folder.claim(place, self.config):
                if not folder.finished(place):
                    self._train(place, number, share)

        devices.run_all([functools.partial(fold, *pair) for pair in enumerate(places)], group)
        if devices.is_writer():
            fold_reports.pool(
                self.workdir, self.faces, places, self.divisions, [*map(self._trained_on, self.divisions)]
            )
        devices.anywhere(False)

    def _trained_on(self, division: splits.Splits) -> set[str]:
        """The images of either stage, so that a test image that stage 1 saw counts as a copy too."""
        return splits.contents(self.faces, division["train"]).union(self.first.trained_on if self.first else ())

    def _train(self, place: Path, fold: int | None, group: devices.Devices) -> None:
        if devices.anywhere(stop.requested.is_set())[0]:
            raise KeyboardInterrupt
        division = self.divisions[fold or 0]
        settings, faces, mesh, train = self.settings, self.faces, devices.mesh(group), division["train"]
        blueprint, variables, tie = start.begin(settings, faces.classes, self.origin, self.estimate)
        results: dict[str, Any] = {"trained_on": len(train)}
        if tie:
            results["importance"] = described = anchor.describe(tie.importance, blueprint)
            stiffness = (2 * settings.penalty.strength * described[key] for key in ("median", "p99", "max"))
            log.info(
                "%s: the penalty's pull per unit of distance has median %.2g, 99th percentile %.2g and maximum %.2g; "
                "weight decay's is %.2g", place.name, *stiffness, settings.optimizer.weight_decay,
            )  # fmt: skip
        fitted = Loop(place, settings, blueprint, variables, faces, division, mesh, tie).run()
        variables = fitted.variables
        if settings.training.refresh_norms:
            batch_size = settings.training.batch_size
            variables = norms.refresh(blueprint, variables, faces, train, mesh, batch_size, settings.seed)

        # Scored as they will be stored, so that the saved model gives the same figures.
        variables = optax.tree.cast(model_folder.as_stored(variables, settings.training.store), jnp.float32)
        if settings.training.calibrate:
            held_out = scoring.score(blueprint, variables, faces, division["validation"], mesh)
            blueprint = calibration.calibrate(blueprint, held_out, settings.training.calibrate_classes)
            results["temperature"] = blueprint.temperature
        score, seen_images = (
            functools.partial(scoring.score, blueprint, variables, faces, mesh=mesh),
            self._trained_on(division),
        )
        scores = {
            name: score(part, trained_on=seen_images)
            for name, part in division.items()
            if name == "validation" or (name == "test" and settings.training.score_test)
        }
        suspects = None
        if settings.objective.name == "gated_focal":
            seen = score(train)
            logits = jnp.log(seen.probabilities.clip(1e-30))
            suspects = seen.subset(np.asarray(settings.objective.dropped(logits, jnp.asarray(seen.labels), 1)))
        if self.retention and self.first and self.first.verification:
            results["verification"] = self.first.verification.score(blueprint, variables, mesh)
        has_subjects = any(row.subject for row in faces.rows)
        results |= {
            "epoch": fitted.epoch,
            "shares_people": bool(splits.shared_subjects(faces, division)) if has_subjects else None,
            "stage1": self.first and self.first.folder.name,
        }
        if devices.is_writer():
            model = folder.trained_model(blueprint, variables, faces, settings.protocol, fold)
            model_folder.save(model, place / "model", store=settings.training.store)
            reports.write(place, faces, faces.classes, scores, results, fitted.history, suspects)
        devices.anywhere(False)


def train(config: Mapping[str, Any], workdir: Path) -> dict[str, Any]:
    """Runs a config on every device that it allows, and gives the contents of `results.json`."""
    return Run(config, workdir).run(devices.visible(config["train"]["devices"]))
