"""Path-integral parameter importance (Zenke et al. 2017) and the quadratic penalty built on it.

Works on any pytree, and needs only JAX and optax:

    optimizer = track(optax.sgd(0.1, momentum=0.9))
    ...                                                   # learn the first task
    anchor, weights = params, read(opt_state)
    loss = task_loss + 0.01 * penalty(params, anchor, weights)

An importance tree has the parameters' structure, with `None` wherever nothing is tracked.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree


class TrackState(NamedTuple):
    """The wrapped optimizer's state, and the running sum of -gradient * update."""

    inner: optax.OptState
    path_integral: PyTree


def _map_tracked(function: Callable[..., Any], importance: PyTree, *trees: PyTree) -> PyTree:
    return jax.tree.map(
        lambda weight, *leaves: None if weight is None else function(weight, *leaves),
        importance,
        *trees,
        is_leaf=lambda node: node is None,
    )


def _total(tree: PyTree) -> Float[Array, ""]:
    return sum((leaf.sum() for leaf in jax.tree.leaves(tree)), jnp.zeros((), jnp.float32))


def _difference(a: Array, b: Array) -> Array:
    return jnp.asarray(a, jnp.float32) - jnp.asarray(b, jnp.float32)


def track(
    optimizer: optax.GradientTransformation, mask: PyTree | Callable[[PyTree], PyTree] = True
) -> optax.GradientTransformationExtraArgs:
    """Wraps a whole optimizer, and accumulates minus the gradient times the update that it returns.

    Wrap last, so that the gradient is the task's alone and the update includes momentum, decay and rate.

    Args:
        optimizer: Any optax optimizer. Its updates are passed on unchanged.
        mask: Booleans in a prefix of the parameter tree, or a function from the parameters to them.
            False leaves a part out, such as a classifier head.
    """
    inner = optax.with_extra_args_support(optimizer)

    def zeros(keep: bool, part: PyTree) -> PyTree:
        return jax.tree.map(lambda leaf: jnp.zeros_like(leaf, jnp.float32), part) if keep else None

    def init(params: PyTree) -> TrackState:
        return TrackState(inner.init(params), jax.tree.map(zeros, mask(params) if callable(mask) else mask, params))

    def accumulate(total: Array, gradient: Array, update: Array) -> Array:
        return total - jnp.asarray(gradient, jnp.float32) * jnp.asarray(update, jnp.float32)

    def update(gradients: PyTree, state: TrackState, params: PyTree = None, **extra: Any) -> tuple[PyTree, TrackState]:
        updates, inner_state = inner.update(gradients, state.inner, params, **extra)
        return updates, TrackState(inner_state, _map_tracked(accumulate, state.path_integral, gradients, updates))

    return optax.GradientTransformationExtraArgs(init, update)


def read(opt_state: optax.OptState) -> PyTree:
    """The importance so far. Negative sums, which would make the penalty unbounded below, become zero."""
    nodes = jax.tree.leaves(opt_state, is_leaf=lambda node: isinstance(node, TrackState))
    states = [node for node in nodes if isinstance(node, TrackState)]
    if len(states) != 1:
        raise ValueError(f"expected the state of one optimizer wrapped by track(), found {len(states)}")
    return jax.tree.map(lambda total: jnp.maximum(total, 0), states[0].path_integral)


def _mean_over_examples(
    term: Callable[[Array], Array], function: Callable[..., Array], params: PyTree, examples: PyTree
) -> PyTree:
    def add(total: PyTree, example: PyTree) -> tuple[PyTree, None]:
        gradient = jax.grad(function)(params, example)
        return jax.tree.map(lambda t, g: t + term(g.astype(jnp.float32)), total, gradient), None

    total, _ = jax.lax.scan(add, optax.tree.zeros_like(params, jnp.float32), examples)
    return optax.tree.scale(1 / len(jax.tree.leaves(examples)[0]), total)


def fisher(loss: Callable[[PyTree, PyTree], Array], params: PyTree, examples: PyTree) -> PyTree:
    """The diagonal of the empirical Fisher information (Kirkpatrick et al. 2017): each gradient's mean square.

    Args:
        loss: `loss(params, example)` is one example's negative log likelihood, with the network in evaluation mode.
        params: The trained parameters.
        examples: A tree of arrays whose first axis counts examples. They are taken one at a time.
    """
    return _mean_over_examples(jnp.square, loss, params, examples)


def mas(output: Callable[[PyTree, PyTree], Array], params: PyTree, examples: PyTree) -> PyTree:
    """Memory-aware synapses (Aljundi et al. 2018): the mean absolute gradient of the output's squared norm.

    It needs no labels. `output(params, example)` is the network in evaluation mode; the rest is as in `fisher`.
    """
    return _mean_over_examples(jnp.abs, lambda *inputs: jnp.square(output(*inputs)).sum(), params, examples)


def uniform(params: PyTree) -> PyTree:
    """Ones, which make the penalty L2-SP (Li et al. 2018): the control for whether importance matters."""
    return optax.tree.ones_like(params, jnp.float32)


def penalty(params: PyTree, anchor: PyTree, importance: PyTree) -> Float[Array, ""]:
    """Paper 1's equation 5: the sum of importance * (params - anchor)^2, with no factor of a half."""
    return _total(_map_tracked(lambda weight, p, a: weight * _difference(p, a) ** 2, importance, params, anchor))


def drift(params: PyTree, anchor: PyTree, importance: PyTree) -> Float[Array, ""]:
    """The root of the importance-weighted mean squared distance from the anchor."""
    return jnp.sqrt(penalty(params, anchor, importance) / jnp.maximum(_total(importance), 1e-30))


def scale_to_unit_mean(importance: PyTree) -> PyTree:
    """Importance with mean 1, so that a strength keeps its meaning whatever the length of the first task."""
    mean = _total(importance) / sum(leaf.size for leaf in jax.tree.leaves(importance))
    return jax.tree.map(lambda weight: weight / jnp.maximum(mean, 1e-30), importance)


def normalize(importance: PyTree, start: PyTree, end: PyTree, damping: float = 1e-3) -> PyTree:
    """Zenke's form: importance over the squared distance that each parameter travelled, plus damping."""
    return _map_tracked(lambda weight, a, b: weight / (_difference(b, a) ** 2 + damping), importance, start, end)


def largest_safe_strength(importance: PyTree, rate: float, momentum: float = 0.0, weight_decay: float = 0.0) -> float:
    """The strength at which the penalty alone makes heavy-ball SGD diverge.

    Stability needs rate * (2 * strength * importance + weight_decay) < 2 * (1 + momentum) for every parameter.
    """
    peak = max(float(leaf.max()) for leaf in jax.tree.leaves(importance))
    return (2 * (1 + momentum) / rate - weight_decay) / (2 * peak) if peak > 0 else float("inf")
