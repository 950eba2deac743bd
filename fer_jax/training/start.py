"""The weights that a stage starts from: fresh ones, an imported backbone, or an earlier stage's."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PyTree

from fer_jax import files
from fer_jax.data.packed import FaceSet
from fer_jax.data.splits import Splits
from fer_jax.errors import UserError
from fer_jax.models import Blueprint, Preprocessing, folder, pretrained, tensors
from fer_jax.models.pretrained import Pretrained
from fer_jax.progress import log
from fer_jax.training import anchor as anchors
from fer_jax.training import teacher
from fer_jax.training.settings import Settings

Origin = Pretrained | Path | None


class Start(NamedTuple):
    blueprint: Blueprint
    variables: PyTree
    anchor: anchors.Anchor | None = None


def origin(config: Mapping[str, Any]) -> tuple[Mapping[str, Any], Origin]:
    """The weights that a config starts from, and the config with what a face checkpoint decides filled in."""
    earlier, checkpoint, weights = (
        config["pretrain"]["model"],
        config["pretrain"]["checkpoint"],
        config["model"]["weights"],
    )
    if earlier and checkpoint:
        raise UserError("pretrain.model and pretrain.checkpoint both name the weights to start from; set one")
    if earlier:
        return config, folder.locate(earlier)
    if (checkpoint or weights) and config["input"]["channels"] != 3:
        key = "pretrain.checkpoint" if checkpoint else "model.weights"
        raise UserError(f"{key}: these weights are for colour images; set input.channels=3")
    if not checkpoint:
        return config, pretrained.find(config["model"]["backbone"], weights) if weights else None
    found, embedding = pretrained.face_checkpoint(checkpoint)
    model = config["model"] | {"backbone": found.backbone, "embedding": embedding}
    penalty = config["importance"] | ({"source": "uniform"} if config["importance"]["source"] == "auto" else {})
    log.info("%s is a %s; its importance is %s", checkpoint, found.backbone, penalty["source"])
    return {**config, "model": model, "importance": penalty}, found


def check(settings: Settings, faces: FaceSet, splits: Splits) -> None:
    """Refuses settings that do not suit the set, before any stage trains."""
    path, objective = settings.source.path, settings.objective
    if len(classes := np.unique(faces.labels[splits["train"]])) < 2:
        raise UserError(f"{path}: training needs two classes or more, and has only {faces.classes[classes[0]]}")
    if settings.schedule.schedule == "plateau" and "validation" not in splits:
        raise UserError(f"{path} has no validation split, which the plateau schedule needs; set data.validation=0.1")
    if settings.training.calibrate and "validation" not in splits:
        raise UserError(f"{path} has no validation split, which train.calibrate needs; set data.validation=0.1")
    if objective.teacher:
        teacher.load(objective.teacher, faces.classes, settings.preprocessing)
    if faces.targets.ndim > 1 and objective.name != "cross_entropy":
        raise UserError(f"vote distributions need loss.name=cross_entropy, not {objective.name}")
    if len(objective.alpha) not in (1, len(faces.classes)):
        raise UserError(f"loss.alpha takes one number, or one for each of {', '.join(faces.classes)}")


def teacher_input(settings: Settings) -> dict[str, str]:
    """The teacher's entry among a run's inputs, if it has one."""
    path = settings.objective.teacher
    return {"teacher": files.file_digest(folder.locate(path) / "weights.safetensors")} if path else {}


# It runs once, and XLA's default level, 3, takes several times as long to compile the same draws.
@jax.jit(static_argnums=(0, 2), compiler_options={"xla_backend_optimization_level": 2})
def _initialize(blueprint: Blueprint, key: Array, only_head: bool) -> PyTree:
    """Each draw that is left out saves its share of the compilation."""
    variables = blueprint.initialize(key)
    if not only_head:
        return variables
    return {kind: {"head": parts["head"]} for kind, parts in variables.items() if "head" in parts}


def _body(variables: PyTree) -> dict[str, np.ndarray]:
    return {path: leaf for path, leaf in tensors.flatten(variables).items() if path.split("/")[1] != "head"}


def begin(settings: Settings, classes: tuple[str, ...], origin: Origin, estimate: PyTree = None) -> Start:
    """`origin` is a checkpoint, or a model folder, whose head is left behind. Either brings its normalisation."""

    def fresh(scaling: Pretrained | Preprocessing, only_head: bool = False) -> tuple[Blueprint, PyTree]:
        preprocessing = dataclasses.replace(settings.preprocessing, mean=scaling.mean, std=scaling.std)
        blueprint = Blueprint(settings.architecture, preprocessing, classes)
        return blueprint, jax.device_get(_initialize(blueprint, jax.random.key(settings.seed), only_head))

    if origin is None:
        return Start(*fresh(settings.preprocessing))
    if isinstance(origin, Pretrained):
        blueprint, variables = fresh(origin)
        variables = origin.load_into(variables)
        return Start(
            blueprint,
            variables,
            anchors.tie(variables["params"], settings, None) if settings.penalty.strength else None,
        )
    earlier = folder.load(origin)
    blueprint, head = fresh(earlier.blueprint.preprocessing, only_head=True)
    body, expected = _body(earlier.variables), _body(jax.eval_shape(blueprint.initialize, jax.random.key(0)))
    tensors.require_match(origin, jax.tree.map(np.shape, body), jax.tree.map(np.shape, expected))
    variables = {"batch_stats": {}, **tensors.unflatten(tensors.flatten(head) | body)}
    return Start(blueprint, variables, anchors.tie(variables["params"], settings, origin, estimate))
