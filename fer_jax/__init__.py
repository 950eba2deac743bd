"""Facial expression recognition in JAX and Flax."""

import importlib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fer_jax.inference.predictor import Predictor

__version__ = "0.2.10"


def load_model(path: str | Path = "shipped", *, detector: str = "auto", detector_path: str = "") -> "Predictor":
    """Opens a model folder, the model of a run folder, or the shipped model.

    Args:
        path: The folder.
        detector: "yunet", "mtcnn" or "haar". "auto" is YuNet, or offline the Haar cascade.
        detector_path: A local copy of the detector's weights.
    """
    from fer_jax.inference import predictor

    return predictor.load(path, detector, detector_path)


def __getattr__(name: str) -> ModuleType:
    # Loaded on first use, so that `fer-jax --help` does not wait for JAX.
    if name in ("importance", "layers", "losses", "models"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
