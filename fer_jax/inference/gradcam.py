"""Grad-CAM (Selvaraju et al. 2017) at any named stage."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from fer_jax.errors import require_one_of
from fer_jax.models import Backbone, Blueprint, Branch, Model

_SMALLEST_MAP = 5


def choose_stage(model: Model, wanted: str = "") -> str:
    """By default the last stage whose maps are large enough to show something."""
    blueprint, spec = model.blueprint, model.blueprint.preprocessing
    view = jax.ShapeDtypeStruct((1, spec.side, spec.side, spec.channels), jnp.uint8)
    shapes = jax.eval_shape(blueprint.output, model.variables, view).features
    main = [name for name, _ in blueprint.architecture.build_backbone().stages if name in shapes]
    names = [*main, *["branch"] * ("branch" in shapes)]
    if wanted:
        require_one_of("--stage", wanted, names)
    return wanted or next((name for name in reversed(main) if shapes[name].shape[1] >= _SMALLEST_MAP), names[0])


@functools.partial(jax.jit, static_argnums=(0, 1))
def _heat(blueprint: Blueprint, stage: str, variables: PyTree, faces: Array, targets: Array) -> Array:
    view = blueprint.preprocessing.test_views(faces)[0]

    def score(nudge: Array) -> tuple[Array, Array]:
        def nudged(call: Callable[..., Any], args: Any, keywords: Any, context: Any) -> Any:
            output, module = call(*args, **keywords), context.module
            if context.method_name == "__call__" and module.name == stage:
                if isinstance(module, Branch):
                    return output | {stage: output[stage] + nudge}
                if isinstance(module.parent, Backbone):
                    return output + nudge
            return output

        with nn.intercept_methods(nudged):
            logits, features = blueprint.output(variables, view)
        return jnp.take_along_axis(logits, targets[:, None], 1).sum(), features[stage]

    shape = jax.eval_shape(blueprint.output, variables, view).features[stage].shape
    gradient, maps = jax.grad(score, has_aux=True)(jnp.zeros(shape))
    heat = nn.relu((gradient.mean((1, 2), keepdims=True) * maps).sum(-1))
    return heat / jnp.maximum(heat.max((1, 2), keepdims=True), 1e-30)


def heat_maps(model: Model, faces: np.ndarray, labels: list[str], stage: str) -> np.ndarray:
    """Where each face's centre crop speaks for its label: [faces, height, width], from 0 to 1."""
    targets = np.array([model.classes.index(label) for label in labels])
    return np.asarray(_heat(model.blueprint, stage, model.variables, faces, targets))
