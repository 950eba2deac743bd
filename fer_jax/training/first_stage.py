"""Stage 1: a run folder of its own, named by its settings and data, and shared by every run that asks for it."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import PyTree

from fer_jax import files
from fer_jax.data import pairs, splits
from fer_jax.data.packed import FaceSet
from fer_jax.data.prepare import Job
from fer_jax.errors import UserError
from fer_jax.models import folder as model_folder
from fer_jax.models import tensors
from fer_jax.models.pretrained import Pretrained
from fer_jax.progress import log
from fer_jax.reports import results as reports
from fer_jax.training import anchor, devices, estimates, folder, start
from fer_jax.training.loop import Loop
from fer_jax.training.settings import Penalty, Settings
from fer_jax.training.verification import Verification


class FirstStage:
    """Making one checks its settings and paths; `load` reads its data; `run` trains it, unless it is finished."""

    def __init__(self, config: Mapping[str, Any], weights: Pretrained | None) -> None:
        self.config, self.weights = config, weights
        try:
            self.settings = Settings.of(config)
        except UserError as error:
            raise UserError(f"pretrain.{str(error).removeprefix('train.')}") from None
        try:
            with self._own_keys():
                self.job = Job(self.settings.source, self.settings.preprocessing.framing)
        except UserError as error:
            instead = "\n  Or start from a downloaded face network, with --config.pretrain.checkpoint=FILE."
            raise UserError(f"{error}{instead * (not weights and str(error).startswith('no data'))}") from None
        self.pairs = Path(config["pairs"]).expanduser() if config["pairs"] else None
        if self.pairs and not self.pairs.is_file():
            raise UserError(f"pretrain.pairs: no file at {self.pairs}")
        if not self.pairs and self.job.listing.format == "lfw":
            self.pairs = pairs.find(Path(self.settings.source.path).expanduser())

    @contextlib.contextmanager
    def _own_keys(self) -> Iterator[None]:
        """Makes an error name this stage's keys, since setting stage 2's would not mend it."""
        sections = ("data", "augment", "loss", "optimizer")
        names = {f"{part}.{key}": f"pretrain.{part}.{key}" for part in sections for key in self.config[part]}
        if self.config.get("imported"):
            names["optimizer.rate"] = "pretrain.continued_rate"
        try:
            yield
        except UserError as error:
            message = re.sub(r"(^|[ (]|--config\.)(\w+\.\w+)", lambda m: m[1] + names.get(m[2], m[2]), str(error))
            raise type(error)(message) from None

    def load(self, home: Path) -> None:
        """`home` is the folder that holds the runs."""
        with self._own_keys():
            self._load(home)

    def _load(self, home: Path) -> None:
        self.job.require_outside(home)
        self.faces, self.verification = self.job.load(), None
        if self.pairs:
            self.verification = Verification(self.pairs, self.job, self.faces, self.config["pairs_folds"])
            others = tuple(itertools.filterfalse(self.verification.people.__contains__, self.faces.classes))
            if len(others) < 2:
                raise UserError(f"{self.pairs} leaves no people to train on; lower pretrain.pairs_folds")
            self.faces = FaceSet.select(self.faces.pack, others)
        self.splits = splits.divide(self.faces, self.settings.protocol)
        start.check(self.settings, self.faces, self.splits)
        inputs = {
            "data": self.faces.digest,
            "pairs": self.verification and self.verification.digest,
            "start": self.weights and files.file_digest(self.weights.path),
            **start.teacher_input(self.settings),
        }
        self.config = {**self.config, "inputs": inputs}
        prefix = f"stage1-{self.faces.facts()['format']}-"
        # A folder from before a key existed has another name for the same settings.
        self.config = folder.recorded_form(self.config, home.glob(f"{prefix}*/config.json"))
        self.digest = files.digest(folder.identity(self.config))
        self.folder = home / f"{prefix}{self.digest[:10]}"

    @functools.cached_property
    def trained_on(self) -> set[str]:
        return splits.contents(self.faces, self.splits["train"])

    def run(self, group: devices.Devices) -> Path:
        """Gives the finished model folder."""
        if not folder.finished(self.folder):
            devices.require_divisible("pretrain.batch_size", self.settings.training.batch_size, group)
            with folder.claim(self.folder, self.config, wait=True), self._own_keys():
                if not folder.finished(self.folder):
                    self._train(group)
        else:
            log.info("Stage 1 is finished already, in %s", self.folder)
        return self.folder / "model"

    def _train(self, group: devices.Devices) -> None:
        faces, mesh, count = self.faces, devices.mesh(group), len(self.splits["train"])
        log.info("Stage 1: %s images of %s classes, in %s", f"{count:,}", f"{len(faces.classes):,}", self.folder)
        blueprint, variables, _ = start.begin(self.settings, faces.classes, self.weights)
        imported, stored, history = self.config.get("imported"), None, []
        if imported and blueprint.architecture.head == "cosine":
            kernel = estimates.class_means(blueprint, variables, faces, self.splits["train"], mesh)
            variables["params"]["head"] = {"kernel": kernel}
        results: dict[str, Any] = {"trained_on": 0}
        if imported == "unchanged":
            variables = devices.replicate(variables, mesh)
        else:
            fitted = Loop(
                self.folder, self.settings, blueprint, variables, faces, self.splits, mesh, tracks_importance=True
            ).run()
            stored = anchor.to_store(variables["params"], fitted.opt_state)
            described = anchor.describe(stored["importance"], blueprint)
            results = {"trained_on": count, "epoch": fitted.epoch, "importance": described}
            variables, history = fitted.variables, fitted.history
        if self.verification:
            results["verification"] = self.verification.score(blueprint, variables, mesh)
            log.info("Stage 1: verification accuracy %.1f%%", 100 * results["verification"]["accuracy"])
        if devices.is_writer():
            model = folder.trained_model(blueprint, variables, faces, self.settings.protocol)
            model_folder.save(model, self.folder / "model", stored)
            reports.write(self.folder, faces, faces.classes, {}, results, history)
        devices.anywhere(False)

    def estimate(self, penalty: Penalty) -> PyTree:
        """Fisher or MAS importance of the finished model, kept in its run folder. None for the other sources."""
        if penalty.source not in ("fisher", "mas"):
            return None
        path = self.folder / f"{penalty.source}-{penalty.samples}.safetensors"
        if path.is_file():
            return tensors.unflatten(tensors.read(path))
        model = model_folder.load(self.folder)
        chosen = np.random.default_rng(self.settings.seed).permutation(self.splits["train"])[: penalty.samples]
        log.info("Stage 1: estimating %s importance from %s images", penalty.source, f"{len(chosen):,}")
        examples = self.faces.read(chosen), self.faces.labels[chosen]
        weights = estimates.estimate(
            penalty.source, model.blueprint, self.settings.objective, model.variables, examples
        )
        if devices.is_writer():
            with files.replacing(path) as draft:
                tensors.write(draft, weights)
        return weights
