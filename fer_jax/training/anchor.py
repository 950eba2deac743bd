"""Stage 2's tie to stage 1: its weights, their importance, and what is logged about them."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PyTree

from fer_jax import importance
from fer_jax.errors import DivergenceError, UserError
from fer_jax.models import Blueprint, tensors
from fer_jax.training.settings import Penalty, Settings


class Anchor(NamedTuple):
    """Both trees have None for the head."""

    params: PyTree
    importance: PyTree


def _headless(params: PyTree) -> PyTree:
    return {**params, "head": None}


def to_store(start: PyTree, opt_state: optax.OptState) -> PyTree:
    """The contents of `importance.safetensors`. Zenke's form needs the weights that stage 1 started from."""
    return {"importance": jax.device_get(jax.jit(importance.read)(opt_state)), "start": _headless(start)}


def _path_integral(folder: Path, params: PyTree, penalty: Penalty) -> PyTree:
    path = folder / "importance.safetensors"
    if not path.is_file():
        if penalty.strength:
            raise UserError(
                f"{folder} has no importance, which only a first stage records; "
                "set importance.source=uniform, or importance.strength=0"
            )
        return None
    found, expected = tensors.read(path), tensors.flatten({"importance": params, "start": params})
    tensors.require_match(path, jax.tree.map(np.shape, found), jax.tree.map(np.shape, expected))
    stored = tensors.unflatten(found)
    weights = _headless(stored["importance"])
    if penalty.form == "normalized":
        return jax.jit(importance.normalize)(weights, _headless(stored["start"]), params, penalty.damping)
    return weights


def tie(params: PyTree, settings: Settings, folder: Path | None, estimate: PyTree = None) -> Anchor | None:
    """`params` with their importance in the configured form; refused if the penalty would diverge.

    The importance is the `estimate` if there is one, or else what the model in `folder` recorded, or else uniform.
    """
    penalty, params = settings.penalty, _headless(params)
    if estimate:
        weights = _headless(estimate)
    elif folder and penalty.source != "uniform":
        if (weights := _path_integral(folder, params, penalty)) is None:
            return None
    else:
        weights = jax.jit(importance.uniform)(params)
    if penalty.form == "mean":
        weights = jax.jit(importance.scale_to_unit_mean)(weights)
    weights, optimizer, rate = jax.device_get(weights), settings.optimizer, settings.schedule.rate
    # Adam's and Muon's steps are bounded by the rate, whatever the strength.
    if optimizer.name == "sgd" and rate and penalty.strength:
        limit = importance.largest_safe_strength(weights, rate, optimizer.momentum, optimizer.weight_decay)
        if penalty.strength >= limit:
            raise DivergenceError(
                f"importance.strength is {penalty.strength:g}, which would make SGD diverge at a rate of {rate:g}; "
                f"the largest that is safe is {0.99 * limit:.3g}"
            )
    return Anchor(params, weights)


@jax.jit
def measure(params: PyTree, anchor: Anchor, strength: float, weight_decay: float) -> dict[str, Array]:
    """The penalty, the norms of its gradient and of weight decay's on the same weights, and the drift."""
    value, gradient = jax.value_and_grad(importance.penalty)(params, *anchor)
    return {
        "penalty": strength * value,
        "penalty_pull": strength * optax.tree.norm(gradient),
        "decay_pull": weight_decay * optax.tree.norm(_headless(params)),
        "drift": jnp.asarray(importance.drift(params, *anchor)),
    }


def describe(weights: PyTree, blueprint: Blueprint) -> dict[str, Any]:
    """Quantiles of importance, and its mean in each layer, with the backbone's stages in order."""
    order = {f"backbone/{name}": i for i, (name, _) in enumerate(blueprint.architecture.build_backbone().stages)}
    leaves = tensors.flatten(weights).items()
    flat = dict(sorted(leaves, key=lambda item: order.get("/".join(item[0].split("/")[:2]), len(order))))
    layers: dict[str, list[np.ndarray]] = {}
    for path, leaf in flat.items():
        layers.setdefault(path.rsplit("/", 1)[0].removeprefix("backbone/"), []).append(np.ravel(leaf))
    values = np.concatenate([np.ravel(leaf) for leaf in flat.values()])
    quantiles = dict(
        zip(("median", "p90", "p99", "max"), np.quantile(values, (0.5, 0.9, 0.99, 1)).tolist(), strict=True)
    )
    by_layer = {name: float(np.concatenate(parts).mean()) for name, parts in layers.items()}
    return {"mean": float(values.mean()), **quantiles, "layers": by_layer}
