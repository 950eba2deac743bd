"""The training loop."""

import contextlib
import dataclasses
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from fer_jax.data.batches import Feed, Order
from fer_jax.data.packed import FaceSet
from fer_jax.data.splits import Splits
from fer_jax.errors import DivergenceError
from fer_jax.models import Blueprint
from fer_jax.progress import Progress, log
from fer_jax.training import anchor as anchors
from fer_jax.training import devices, scoring, stop
from fer_jax.training import teacher as teachers
from fer_jax.training.checkpoints import Checkpoints
from fer_jax.training.folder import MetricsLog
from fer_jax.training.objective import Objective
from fer_jax.training.settings import Settings
from fer_jax.training.step import Controls, Recipe, State, several_steps


class Fitted(NamedTuple):
    variables: PyTree
    """The selected epoch's, on the devices."""
    epoch: int
    opt_state: PyTree
    history: list[dict[str, Any]]


def _streams(choice: str, faces: FaceSet, mesh: jax.sharding.Mesh) -> bool:
    if jax.process_count() > 1 or choice != "auto":
        return jax.process_count() > 1 or choice == "always"
    # A CPU's devices share the host's memory, and report none of their own.
    memory = (mesh.local_devices[0].memory_stats() or {}).get("bytes_limit", (8 << 30) // mesh.size)
    return len(faces) * faces.pack.image_bytes > memory // 4


def _all_finite(tree: PyTree) -> bool:
    """On the host, where a checkpoint goes anyway: a kernel for each leaf takes seconds to compile."""
    return all(np.isfinite(leaf).all() for leaf in jax.device_get(jax.tree.leaves(tree)))


@jax.jit
def _copy(tree: PyTree) -> PyTree:
    return jax.tree.map(jnp.copy, tree)


@jax.jit(static_argnums=0)
def _mean_loss(objective: Objective, logits: Array, labels: Array) -> Array:
    return objective.ungated(logits, labels).mean()


def _variables(state: State) -> PyTree:
    """Those that are scored and kept."""
    return state.average or state.variables


class Loop:
    """Trains one network on one split of a set, going on from the folder's newest checkpoint if it has one."""

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        blueprint: Blueprint,
        variables: PyTree,
        faces: FaceSet,
        splits: Splits,
        mesh: jax.sharding.Mesh,
        anchor: anchors.Anchor | None = None,
        tracks_importance: bool = False,
    ) -> None:
        self.folder, self.settings, self.faces, self.splits, self.mesh = folder, settings, faces, splits, mesh
        training, on_cpu = settings.training, jax.default_backend() == "cpu"
        precision = training.precision.replace("auto", "float32" if on_cpu else "bfloat16")
        parts = settings.augmentation, settings.objective, settings.optimizer
        objective, teacher, taught = settings.objective, None, None
        if objective.teacher:
            teacher, taught = teachers.load(objective.teacher, faces.classes, blueprint.preprocessing)
        self.recipe = Recipe(blueprint, *parts, precision, tracks_importance, training.average, teacher)
        weights = objective.class_weights(faces.labels[splits["train"]], len(faces.classes))
        self.aids = devices.replicate(
            {"class_weights": weights if objective.balance else None, "teacher": taught}, mesh
        )
        self.steps_per_epoch = training.steps_per_epoch or -(-len(splits["train"]) // training.batch_size)
        self.total_steps = training.epochs * self.steps_per_epoch

        # Enough steps in a dispatch to hide its launch and the mapping of its memory; few enough to stop promptly.
        self.capacity = int(np.clip((512 if on_cpu else 2048) // training.batch_size, 1, 64))
        order = Order(splits["train"], training.batch_size, self.steps_per_epoch, settings.seed)
        self.feed = Feed(faces, order, mesh, self.capacity, _streams(training.stream, faces, mesh))
        self.anchor, self.warm = devices.replicate(anchor, mesh), False
        self.state: State = self.recipe.start(devices.replicate(variables, mesh))
        self.best = _copy(_variables(self.state)) if training.select == "best" and "validation" in splits else None

        self.checkpoints, self.saved_at = Checkpoints(folder / "checkpoints"), time.monotonic()
        self.seconds, history = 0.0, []
        if restored := self.checkpoints.restore(self._arrays()):
            arrays, notes = restored
            self.state, self.best = State(**arrays["state"]), arrays["best"]
            self.seconds, history = notes["seconds"], notes["history"]
            log.info("%s: resuming after step %d of %d", folder.name, self.state.step, self.total_steps)
        self.metrics = MetricsLog(folder, history)

    def run(self) -> Fitted:
        with contextlib.closing(self.metrics), stop.deferred():
            for epoch in range(len(self.metrics.lines), self.settings.training.epochs):
                self._train_epoch(epoch)
                self._close_epoch(epoch)
                self._checkpoint(always=epoch + 1 == self.settings.training.epochs)
        if self.best is None:
            return Fitted(_variables(self.state), len(self.metrics.lines), self.state.opt_state, self.metrics.lines)
        return Fitted(self.best, self._best_epoch(), self.state.opt_state, self.metrics.lines)

    def _arrays(self) -> PyTree:
        # A checkpoint's tree must match exactly, so it has no entry for what a run does not keep.
        state = {name: part for name, part in self.state._asdict().items() if name != "average" or part}
        return {"state": state, "best": self.best}

    def _best_epoch(self) -> int:
        return max(self.metrics.lines, key=lambda line: line["validation_accuracy"])["epoch"]

    def _rates(self, steps: np.ndarray) -> np.ndarray:
        losses = [line["validation_loss"] for line in self.metrics.lines if "validation_loss" in line]
        return self.settings.schedule.rates(steps, self.total_steps, losses)

    def _train_epoch(self, epoch: int) -> None:
        first, end = int(self.state.step), (epoch + 1) * self.steps_per_epoch
        runs = [range(start, min(start + self.capacity, end)) for start in range(first, end, self.capacity)]
        batch_size = self.settings.training.batch_size
        # A streamed set's threads would copy to the GPU while the graph is being recorded.
        graphs = devices.use_cuda_graph() and self.feed.pool is not None
        key, strength = np.array([0, self.settings.seed], np.uint32), np.float32(self.settings.penalty.strength)
        title = f"{self.folder.name}: epoch {epoch + 1}/{self.settings.training.epochs}"
        in_flight: list[tuple[Array, int]] = []
        clock = time.monotonic()

        def settle(keep: int) -> None:
            nonlocal clock
            while len(in_flight) > keep:
                failed, count = in_flight.pop(0)
                self._require_finite(int(failed))
                progress.advance(count * batch_size)
            self.seconds, clock = self.seconds + time.monotonic() - clock, time.monotonic()

        with Progress(title, self.total_steps * batch_size, first * batch_size) as progress:
            for steps, (images, targets) in zip(runs, self.feed.chunks(runs), strict=True):
                numbers = steps.start + np.arange(self.capacity)
                fractions = (numbers / self.total_steps).astype(np.float32)
                controls = Controls(key, self._rates(numbers), fractions, strength, *(self.anchor or ()), **self.aids)
                dispatch = several_steps(self.recipe, self.mesh, self.warm and graphs)
                self.state, failed = dispatch(
                    self.state, self.feed.pool, images, targets, controls, np.int32(len(steps))
                )
                in_flight.append((failed, len(steps)))
                # Waiting only for the dispatch before keeps the devices busy. The first ends before a graph is made.
                settle(keep=1 if self.warm else 0)
                self.warm = True
                if steps.stop < end:
                    self._checkpoint()
            settle(keep=0)

    def _require_finite(self, failed_step: int, finite: bool = True) -> None:
        if failed_step or not finite:
            what = f"the loss at step {failed_step}" if failed_step else f"a weight by step {self.state.step}"
            raise DivergenceError(f"{self.folder}: {what} is not finite, and was not saved; lower optimizer.rate")

    def _close_epoch(self, epoch: int) -> None:
        settings, step = self.settings, (epoch + 1) * self.steps_per_epoch
        totals = jax.tree.map(lambda total: total / self.steps_per_epoch, jax.device_get(self.state.totals))
        line: dict[str, Any] = {"epoch": epoch + 1, "step": step, "rate": float(self._rates(np.array([step - 1]))[0])}
        line |= {"loss": float(totals.loss), "accuracy": float(totals.accuracy)}
        if self.recipe.has_graph_task:
            line["graph_loss"] = float(totals.graph_loss)
        if settings.objective.name == "gated_focal":
            shares = np.bincount(self.faces.labels[self.splits["train"]], minlength=len(totals.dropped))
            by_class = totals.dropped * shares.sum() / shares.clip(1)
            line["dropped"] = float(totals.dropped.sum())
            line["dropped_by_class"] = dict(zip(self.faces.classes, by_class.tolist(), strict=True))
        if self.anchor:
            pulls = settings.penalty.strength, settings.optimizer.weight_decay
            line |= {
                name: float(value) for name, value in anchors.measure(self.state.params, self.anchor, *pulls).items()
            }
        if (held_out := self.splits.get("validation")) is not None:
            blueprint = self.recipe.blueprint
            if self.best is None and settings.schedule.schedule != "plateau":
                # Nothing is decided on this figure, and ten views would cost a third of the epoch.
                one_view = dataclasses.replace(blueprint.preprocessing, views="center")
                blueprint = dataclasses.replace(blueprint, preprocessing=one_view)
            logits = scoring.view_outputs(blueprint, _variables(self.state), self.faces, held_out, self.mesh)
            logits, labels = logits.mean(0), self.faces.labels[held_out]
            line["validation_loss"] = float(_mean_loss(settings.objective, logits, labels))
            line["validation_accuracy"] = float((logits.argmax(-1) == labels).mean())
        line["images_per_second"] = self.steps_per_epoch * settings.training.batch_size / self.seconds
        if peak := (self.mesh.local_devices[0].memory_stats() or {}).get("peak_bytes_in_use"):
            line["peak_device_gb"] = peak / 1e9

        figures = (f"{name.replace('_', ' ')} {value:.4g}" for name, value in line.items() if isinstance(value, float))
        log.info("%s: epoch %d/%d: %s", self.folder.name, epoch + 1, settings.training.epochs, ", ".join(figures))
        self.metrics.add(line)
        if self.best is not None and self._best_epoch() == epoch + 1:
            self.best = _copy(_variables(self.state))
        zeros = devices.replicate(jax.tree.map(np.zeros_like, totals), self.mesh)
        self.state, self.seconds = self.state._replace(totals=zeros), 0.0

    def _checkpoint(self, always: bool = False) -> None:
        overdue = time.monotonic() - self.saved_at >= self.settings.training.checkpoint_seconds
        stopping, due = devices.anywhere(stop.requested.is_set(), always or overdue)
        if stopping or due:
            self._require_finite(int(self.state.failed), _all_finite(self.state))
            notes = {"history": self.metrics.lines, "seconds": self.seconds}
            self.checkpoints.save(int(self.state.step), self._arrays(), notes)
            self.saved_at = time.monotonic()
        if stopping:
            log.info("%s: saved after step %d of %d", self.folder.name, self.state.step, self.total_steps)
            raise KeyboardInterrupt
