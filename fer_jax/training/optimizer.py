"""Optimizers, and learning rates. The host works out each step's rate, so a new schedule needs no compilation."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import optax
from jax.typing import ArrayLike

from fer_jax.errors import require_one_of, require_range
from fer_jax.training.muon import muon


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """The `optimizer.*` keys that shape an update, which docs/configuration.md describes."""

    name: str = "sgd"
    momentum: float = 0.9
    weight_decay: float = 5e-4
    clip: float = 0.0
    adam_share: float = 0.05

    def __post_init__(self) -> None:
        require_one_of("optimizer.name", self.name, ("sgd", "adam", "muon"))
        require_range("optimizer.momentum", self.momentum, 0, 0.9999)
        require_range("optimizer.weight_decay", self.weight_decay, 0)
        require_range("optimizer.clip", self.clip, 0)
        require_range("optimizer.adam_share", self.adam_share, 0)

    def build(self, rate: ArrayLike) -> optax.GradientTransformation:
        """In PyTorch's order: clip by value, add the decay, apply momentum, scale by the rate."""
        return optax.chain(
            optax.clip(self.clip) if self.clip else optax.identity(),
            optax.add_decayed_weights(self.weight_decay) if self.weight_decay else optax.identity(),
            self._rule(rate),
        )

    def _rule(self, rate: ArrayLike) -> optax.GradientTransformation:
        if self.name == "sgd":
            return optax.sgd(rate, self.momentum)
        if self.name == "adam":
            # The papers that use Adam used Keras, whose epsilon this is.
            return optax.adam(rate, self.momentum, eps=1e-7)
        return muon(rate, self.momentum, self.adam_share * rate)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """The `optimizer.*` keys that set the rate, which docs/configuration.md describes."""

    rate: float = 0.01
    schedule: str = "cosine"
    warmup: float = 0.0
    drop_factor: float = 0.1
    drop_first: int = 5
    drop_every: int = 5
    drop_span: int = 25
    patience: int = 10

    def __post_init__(self) -> None:
        require_one_of("optimizer.schedule", self.schedule, ("constant", "cosine", "linear", "steps", "plateau"))
        require_range("optimizer.rate", self.rate, 0)
        for key in ("warmup", "drop_factor"):
            require_range(f"optimizer.{key}", getattr(self, key), 0, 1)
        for key in ("drop_first", "drop_every", "drop_span", "patience"):
            require_range(f"optimizer.{key}", getattr(self, key), 1)

    def rates(self, steps: np.ndarray, total: int, validation_losses: Sequence[float] = ()) -> np.ndarray:
        """The rate of each of `steps`, counted from 0 in a run of `total`."""
        factor = np.ones(len(steps))
        if self.schedule == "cosine":
            factor = (1 + np.cos(np.pi * steps / total)) / 2
        elif self.schedule == "linear":
            factor = 1 - steps / total
        elif self.schedule == "steps":
            # Drops are stated for a run of `drop_span` epochs, and keep their place in a run of any length.
            epochs = steps * self.drop_span // total
            factor = self.drop_factor ** np.maximum((epochs - self.drop_first) // self.drop_every + 1, 0)
        elif self.schedule == "plateau":
            factor *= self.drop_factor ** self._plateaus(validation_losses)
        return (self.rate * factor * np.minimum((steps + 1) / max(self.warmup * total, 1), 1)).astype(np.float32)

    def _plateaus(self, losses: Sequence[float]) -> int:
        """How often `patience` epochs have passed without a gain of 1e-4, as Keras counts."""
        best, waited, count = np.inf, 0, 0
        for loss in losses:
            best, waited = (loss, 0) if loss < best - 1e-4 else (best, waited + 1)
            if waited == self.patience:
                waited, count = 0, count + 1
        return count
