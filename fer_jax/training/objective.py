"""The loss that a config names."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from fer_jax import losses
from fer_jax.errors import UserError, require_one_of, require_range


@dataclasses.dataclass(frozen=True)
class Objective:
    """The `loss.*` keys, which docs/configuration.md describes."""

    name: str = "cross_entropy"
    smoothing: float = 0.0
    balance: float = 0.0
    teacher: str = ""
    teacher_weight: float = 0.5
    teacher_temperature: float = 2.0
    scale: float = 64.0
    margin: float = 0.5
    alpha: tuple[float, ...] = (0.25,)
    gamma: float = 2.0
    threshold: float = 0.8
    gate_start: float = 0.0
    graph_every: int = 3
    graph_weight: float = 1.0
    graph_batch_size: int = 64

    def __post_init__(self) -> None:
        require_one_of("loss.name", self.name, ("cross_entropy", "sigmoid", "arcface", "focal", "gated_focal"))
        for key in ("margin", "gamma", "graph_every", "graph_weight"):
            require_range(f"loss.{key}", getattr(self, key), 0)
        for key in ("scale", "teacher_temperature", "graph_batch_size"):
            require_range(f"loss.{key}", getattr(self, key), 1)
        for key in ("smoothing", "balance", "teacher_weight", "threshold", "gate_start"):
            require_range(f"loss.{key}", getattr(self, key), 0, 1)
        for weight in self.alpha:
            require_range("each of loss.alpha", weight, 0)
        if self.smoothing and self.name != "cross_entropy":
            raise UserError(f"loss.smoothing needs loss.name=cross_entropy, not {self.name}")

    def ungated(self, logits: Array, targets: Array) -> Array:
        """Each example's loss. Validation uses this form, since a gated loss falls as a model grows surely wrong."""
        if self.name == "cross_entropy":
            return losses.cross_entropy(logits, targets, self.smoothing)
        if self.name == "sigmoid":
            return losses.sigmoid_cross_entropy(logits, targets)
        if self.name == "arcface":
            return losses.arcface(logits / self.scale, targets, self.scale, self.margin)
        return losses.focal(logits, targets, self.alpha, self.gamma)

    def class_weights(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """Each class's count to the power of minus `balance`, scaled to a mean of 1 over the images."""
        weights = np.bincount(labels, minlength=classes).clip(1) ** -float(self.balance)
        return (weights / weights[labels].mean()).astype(np.float32)

    def dropped(self, logits: Array, labels: Array, progress: ArrayLike) -> Array:
        """The examples that the gate takes out of the training loss."""
        if self.name != "gated_focal":
            return jnp.zeros(labels.shape, bool)
        return losses.confident_disagreement(logits, labels, self.threshold) & jnp.greater_equal(
            progress, self.gate_start
        )
