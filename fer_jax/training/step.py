"""The training step, written for a mapped axis named "batch". It runs under jit, shard_map and pmap alike."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, PyTree

from fer_jax import importance, losses
from fer_jax.data.augment import Augmentation
from fer_jax.layers.basic import BATCH_AXIS, axis_size, example_keys
from fer_jax.models import Blueprint
from fer_jax.training import devices
from fer_jax.training.objective import Objective
from fer_jax.training.optimizer import Optimizer
from fer_jax.training.teacher import Teacher


class Totals(NamedTuple):
    """Sums over steps of batch means, kept on the device."""

    loss: Array
    accuracy: Array
    graph_loss: Array
    dropped: Array
    """The share of the batch that the gate dropped, by class."""


class State(NamedTuple):
    step: Array
    params: PyTree
    batch_stats: PyTree
    opt_state: optax.OptState
    graph_opt_state: optax.OptState
    totals: Totals
    failed: Array
    """The first step whose loss was not finite, counted from 1; or 0."""
    average: PyTree = None
    """The running average of `variables`, if one is kept."""

    @property
    def variables(self) -> PyTree:
        return {"params": self.params, "batch_stats": self.batch_stats}


class Controls(NamedTuple):
    """What may change between steps and runs without a new compilation."""

    key: ArrayLike
    rate: ArrayLike
    progress: ArrayLike = 0.0
    strength: ArrayLike = 0.0
    anchor: PyTree = None
    importance: PyTree = None
    class_weights: ArrayLike | None = None
    teacher: PyTree = None


def _labels(targets: Array) -> Array:
    return targets if targets.ndim == 1 else targets.argmax(-1)


def _neighbours(x: Array) -> Array:
    """Each example's successor in the whole batch, which is shuffled, wherever the devices divide it."""
    count, first = axis_size(BATCH_AXIS), x[:1]
    if count > 1:
        first = lax.ppermute(first, BATCH_AXIS, [((i + 1) % count, i) for i in range(count)])
    return jnp.concatenate([x[1:], first])


def _training_only(
    optimizer: optax.GradientTransformation, owns: Callable[[str], bool]
) -> optax.GradientTransformation:
    """Leaves all other parameters alone, where even a zero gradient would move them by momentum and decay."""

    def labels(params: PyTree) -> PyTree:
        def label(path: tuple[Any, ...], _: Array) -> str:
            return "train" if owns(jax.tree_util.keystr(path, simple=True, separator="/")) else "keep"

        return jax.tree.map_with_path(label, params)

    return optax.partition({"train": optimizer, "keep": optax.set_to_zero()}, labels)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Everything that a compiled step depends on."""

    blueprint: Blueprint
    augmentation: Augmentation = dataclasses.field(default_factory=Augmentation)
    objective: Objective = dataclasses.field(default_factory=Objective)
    optimizer: Optimizer = dataclasses.field(default_factory=Optimizer)
    precision: str = "float32"
    tracks_importance: bool = False
    average: float = 0.0
    teacher: Teacher | None = None

    @property
    def has_graph_task(self) -> bool:
        return self.blueprint.architecture.head == "graph" and self.objective.graph_every > 0

    def _optimizer(self, rate: ArrayLike) -> optax.GradientTransformation:
        optimizer = self.optimizer.build(rate)
        if self.blueprint.architecture.head == "graph":
            optimizer = _training_only(optimizer, lambda path: not path.startswith("head/knowledge"))
        if self.tracks_importance:
            return importance.track(optimizer, lambda params: {name: name != "head" for name in params})
        return optimizer

    def _graph_optimizer(self, rate: ArrayLike) -> optax.GradientTransformation:
        return _training_only(self.optimizer.build(rate), lambda path: not path.startswith("recognition"))

    def zero_totals(self) -> Totals:
        return Totals(jnp.zeros(()), jnp.zeros(()), jnp.zeros(()), jnp.zeros(len(self.blueprint.classes)))

    @functools.partial(jax.jit, static_argnums=0)
    def start(self, variables: PyTree) -> State:
        """The state before the first step."""
        params = variables["params"]
        graph_state = self._graph_optimizer(0.0).init(params["head"]) if self.has_graph_task else None
        zero, opt_state = jnp.zeros((), jnp.int32), self._optimizer(0.0).init(params)
        state = State(zero, params, variables["batch_stats"], opt_state, graph_state, self.zero_totals(), zero)
        return state._replace(average=jax.tree.map(jnp.copy, state.variables)) if self.average else state

    def step(self, state: State, images: Array, targets: Array, controls: Controls) -> State:
        """One update, from this device's share of a batch of uint8 faces and their labels or distributions."""
        preprocessing = self.blueprint.preprocessing
        augment_key, dropout_key, graph_key = jax.random.split(jax.random.fold_in(controls.key, state.step), 3)
        augment = functools.partial(self.augmentation, side=preprocessing.side, progress=controls.progress)
        keys = example_keys(augment_key, len(images))
        pixels, labels = jax.vmap(augment)(keys, images), _labels(targets)
        aims: list[tuple[ArrayLike, Array]] = [(1.0, targets)]
        if self.augmentation.mixup:
            share = jax.vmap(self.augmentation.mixup_share)(keys)
            pixels += share[:, None, None, None] * (_neighbours(pixels) - pixels)
            aims = [(1 - share, targets), (share, _neighbours(targets))]
        taught = self.teacher and self.teacher.logits(controls.teacher, pixels, self.precision)

        def task_loss(params: PyTree) -> tuple[Array, tuple[PyTree, Totals]]:
            (logits, _), changed = self.blueprint.network.apply(
                {"params": params, "batch_stats": state.batch_stats},
                preprocessing.normalize(pixels).astype(self.precision),
                train=True,
                rngs={"dropout": dropout_key},
                mutable="batch_stats",
            )
            dropped = self.objective.dropped(logits, labels, controls.progress)
            loss = jnp.where(dropped, 0, self._losses(logits, aims, taught, controls.class_weights)).mean()
            by_class = jnp.zeros(logits.shape[-1]).at[labels].add(dropped / len(labels))
            totals = Totals(loss, (logits.argmax(-1) == labels).mean(), jnp.zeros(()), by_class)
            return loss, (changed["batch_stats"], totals)

        gradients, (batch_stats, totals) = jax.grad(task_loss, has_aux=True)(state.params)
        if axis_size(BATCH_AXIS) > 1:
            gradients, totals = lax.pmean((gradients, totals), BATCH_AXIS)
        if controls.importance is not None:
            pull = jax.grad(importance.penalty)(state.params, controls.anchor, controls.importance)
            gradients = optax.tree.add_scale(gradients, controls.strength, pull)
        updates, opt_state = self._optimizer(controls.rate).update(gradients, state.opt_state, state.params)
        state = state._replace(
            step=state.step + 1,
            params=optax.apply_updates(state.params, updates),
            batch_stats=batch_stats,
            opt_state=opt_state,
            totals=optax.tree.add(state.totals, totals),
            failed=jnp.where((state.failed == 0) & ~jnp.isfinite(totals.loss), state.step + 1, state.failed),
        )
        if self.has_graph_task:
            state = self._graph_step(state, graph_key, controls.rate)
        if self.average:
            # The early steps are forgotten sooner, or a short run would keep its random start.
            rate = jnp.maximum(1 - self.average, 9 / (9 + state.step))
            state = state._replace(average=optax.incremental_update(state.variables, state.average, rate))
        return state

    def _losses(
        self, logits: Array, aims: list[tuple[ArrayLike, Array]], taught: Array | None, weights: ArrayLike | None
    ) -> Array:
        """Each example's loss against its targets, each with its share, and against the teacher."""
        objective, total = self.objective, jnp.zeros(len(logits))
        for share, targets in aims:
            weight = 1 if weights is None else jnp.asarray(weights)[_labels(targets)]
            total += share * weight * objective.ungated(logits, targets)
        if taught is None:
            return total
        imitation = losses.distillation(logits, taught, objective.teacher_temperature)
        return total + objective.teacher_weight * (imitation - total)

    def _graph_step(self, state: State, key: Array, rate: ArrayLike) -> State:
        """Paper 3's second task, after every few steps. Each device draws the same triples."""
        module, objective = self.blueprint.network.graph_head(), self.objective

        def graph_loss(params: PyTree) -> Array:
            loss = module.apply({"params": params}, key, objective.graph_batch_size, method="graph_loss")
            return objective.graph_weight * loss  # type: ignore[operator]

        def update(head: PyTree, opt_state: optax.OptState) -> tuple[PyTree, optax.OptState, Array]:
            loss, gradients = jax.value_and_grad(graph_loss)(head)
            updates, opt_state = self._graph_optimizer(rate).update(gradients, opt_state, head)
            return optax.apply_updates(head, updates), opt_state, loss

        due = state.step % objective.graph_every == 0
        head, opt_state, loss = lax.cond(
            due, update, lambda *same: (*same, jnp.zeros(())), state.params["head"], state.graph_opt_state
        )
        totals = state.totals._replace(graph_loss=state.totals.graph_loss + loss * objective.graph_every)
        return state._replace(params=state.params | {"head": head}, graph_opt_state=opt_state, totals=totals)


@functools.lru_cache(maxsize=32)
def several_steps(recipe: Recipe, mesh: jax.sharding.Mesh, captured: bool) -> Callable[..., tuple[State, Array]]:
    """Compiles a function that takes `count` steps in one dispatch, reusing the state's buffers.

    `images` and `targets` are [steps, batch, ...], and the controls' `rate` and `progress` are [steps]. With a
    `pool`, `images` holds positions in it. The second result is a copy of `failed`, to wait on.

    `captured` makes the whole loop one CUDA graph. The plain form must have run first, on the same shapes: cuDNN
    sets itself up at a convolution's first use, which fails while a graph is being recorded.
    """

    def steps(state: State, pool: Array | None, images: Array, targets: Array, controls: Any, count: Array) -> Any:
        def one(i: Array, state: State) -> State:
            now = controls._replace(rate=controls.rate[i], progress=controls.progress[i])
            return recipe.step(state, images[i] if pool is None else pool[images[i]], targets[i], now)

        state = lax.fori_loop(0, count, one, state)
        return state, state.failed + 0

    whole, divided = jax.P(), jax.P(None, BATCH_AXIS)
    specs = (whole, whole, divided, divided, whole, whole)
    mapped = jax.shard_map(steps, mesh=mesh, in_specs=specs, out_specs=whole, check_vma=False)
    return jax.jit(mapped, donate_argnums=0, compiler_options=devices.CUDA_GRAPH if captured else None)
