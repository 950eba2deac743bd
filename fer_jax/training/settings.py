"""A config as checked, typed settings for each stage."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from fer_jax.data import triples
from fer_jax.data.augment import Augmentation
from fer_jax.data.source import Source
from fer_jax.data.splits import Protocol
from fer_jax.errors import UserError, require_one_of, require_range
from fer_jax.models import Architecture, Preprocessing
from fer_jax.models.folder import as_tuples
from fer_jax.training.objective import Objective
from fer_jax.training.optimizer import Optimizer, Schedule

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Training:
    """The `train.*` keys, which docs/configuration.md describes."""

    epochs: int = 25
    batch_size: int = 32
    steps_per_epoch: int = 0
    select: str = "last"
    average: float = 0.0
    refresh_norms: bool = False
    calibrate: bool = False
    calibrate_classes: bool = False
    store: str = "float32"
    score_test: bool = True
    precision: str = "auto"
    devices: int = 0
    stream: str = "auto"
    checkpoint_seconds: float = 300.0

    def __post_init__(self) -> None:
        require_range("train.epochs", self.epochs, 1)
        require_range("train.batch_size", self.batch_size, 2)
        for key in ("steps_per_epoch", "devices", "checkpoint_seconds"):
            require_range(f"train.{key}", getattr(self, key), 0)
        require_range("train.average", self.average, 0, 0.99999)
        require_one_of("train.store", self.store, ("float32", "float16"))
        require_one_of("train.select", self.select, ("last", "best"))
        require_one_of("train.precision", self.precision, ("auto", "float32", "bfloat16"))
        require_one_of("train.stream", self.stream, ("auto", "always", "never"))


@dataclasses.dataclass(frozen=True)
class Penalty:
    """The `importance.*` keys, which docs/importance.md describes."""

    strength: float = 0.0
    source: str = "auto"
    samples: int = 1024
    form: str = "raw"
    damping: float = 1e-3

    def __post_init__(self) -> None:
        require_range("importance.strength", self.strength, 0)
        require_one_of("importance.source", self.source, ("auto", "path", "fisher", "mas", "uniform"))
        require_range("importance.samples", self.samples, 1)
        if self.form == "normalized" and self.source not in ("auto", "path"):
            raise UserError(f"importance.form=normalized needs a training path, which {self.source} does not have")
        require_one_of("importance.form", self.form, ("raw", "mean", "normalized"))
        require_range("importance.damping", self.damping, 1e-12)


def section(kind: type[T], values: Mapping[str, Any]) -> T:
    """The settings of one kind, from a config section that may hold others too."""
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: as_tuples(value) for name, value in values.items() if name in names})


@dataclasses.dataclass(frozen=True)
class Settings:
    """One stage."""

    seed: int
    source: Source
    protocol: Protocol
    preprocessing: Preprocessing
    architecture: Architecture
    augmentation: Augmentation
    objective: Objective
    optimizer: Optimizer
    schedule: Schedule
    training: Training
    penalty: Penalty

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Settings":
        require_range("seed", config["seed"], 0, 2**32 - 1)
        model, objective = dict(config["model"]), section(Objective, config["loss"])
        require_one_of("model.head", model["head"], ("linear", "graph"))
        model["triples"] = triples.read(Path(model["triples"]).expanduser()) if model["triples"] else ()
        if objective.name == "arcface":
            if model["head"] == "graph":
                raise UserError("loss.name=arcface brings its own head, so model.head cannot be graph")
            model |= {"head": "cosine", "cosine_scale": objective.scale}
        return cls(
            config["seed"],
            section(Source, config["data"]),
            section(Protocol, config["data"]),
            section(Preprocessing, config["input"]),
            section(Architecture, model),
            section(Augmentation, config["augment"]),
            objective,
            section(Optimizer, config["optimizer"]),
            section(Schedule, config["optimizer"]),
            section(Training, config["train"]),
            section(Penalty, config["importance"]),
        )


def first_stage_config(config: Mapping[str, Any]) -> dict[str, Any] | None:
    """Stage 1 as a config of its own, which holds nothing that only stage 2 uses. None if there is none to train."""
    first = config["pretrain"]
    source, extra = config["importance"]["source"], {}
    if first["checkpoint"]:
        if source == "uniform" and not first["retention"]:
            return None
        require_range("pretrain.continued_epochs", first["continued_epochs"], 1)
        short = first["optimizer"] | {"rate": first["continued_rate"], "schedule": "cosine", "warmup": 0.1}
        first = first | {"epochs": first["continued_epochs"], "optimizer": short}
        extra = {"imported": "continued" if source == "path" else "unchanged"}
    elif first["model"] or not first["data"]["path"] or first["epochs"] == 0:
        return None
    head = {key: getattr(Architecture, key) for key in ("head", "graph_features", "graph_layers")}
    training = {
        "epochs": first["epochs"],
        "batch_size": first["batch_size"],
    }
    shared = {key: config["train"][key] for key in ("precision", "devices", "stream", "checkpoint_seconds")}
    return {
        **{key: first[key] for key in ("seed", "augment", "loss", "optimizer", "pairs", "pairs_folds")},
        "data": {**first["data"], "test": 0.0},
        "input": {**config["input"], "views": "center"},
        "model": {**config["model"], **head, "triples": ""},
        "train": dataclasses.asdict(Training()) | shared | training,
        "importance": {},
        **extra,
    }
