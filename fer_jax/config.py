"""Configs: one locked base that holds every key, the files that edit it, and overrides from the command line."""

import ast
import dataclasses
import difflib
import os
import re
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flax import traverse_util
from ml_collections import ConfigDict

from fer_jax import files
from fer_jax.data.augment import Augmentation
from fer_jax.data.source import Source
from fer_jax.data.splits import Protocol
from fer_jax.errors import UserError
from fer_jax.models import Architecture, Preprocessing
from fer_jax.training.objective import Objective
from fer_jax.training.optimizer import Optimizer, Schedule
from fer_jax.training.settings import Penalty, Training

# A wheel holds the configs inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parent
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def _defaults(*kinds: type) -> dict[str, Any]:
    return {field.name: field.default for kind in kinds for field in dataclasses.fields(kind)}


def _learning() -> dict[str, Any]:
    """The sections that each stage has its own copy of."""
    return {
        "augment": _defaults(Augmentation),
        "loss": _defaults(Objective),
        "optimizer": _defaults(Optimizer, Schedule),
    }


def base() -> ConfigDict:
    """Every key with its default: MobileFaceNet from scratch, with no first stage."""
    model = _defaults(Architecture) | {"weights": "", "triples": ""}
    del model["cosine_scale"]
    first = {"model": "", "seed": 0, "epochs": 20, "batch_size": 256, "pairs": "", "pairs_folds": 2}
    first |= {"checkpoint": "", "continued_epochs": 1, "continued_rate": 0.003, "retention": False}
    config = ConfigDict(
        {
            "seed": 0,
            "data": _defaults(Source, Protocol),
            "input": _defaults(Preprocessing),
            "model": model,
            **_learning(),
            "train": _defaults(Training),
            "importance": _defaults(Penalty),
            "pretrain": {**first, "data": _defaults(Source) | {"limit": 0}, **_learning()},
        }
    )
    config.pretrain.loss.name = "arcface"
    return config.lock()


def data_path(name: str) -> str:
    """Where a set is by default."""
    return str(Path(os.environ.get("FER_JAX_DATA") or "data") / name)


def load(name: str) -> ConfigDict:
    """Runs a config file's `get_config()`. A bare name is one of the shipped configs."""
    shipped = sorted(path.stem for path in SHIPPED.glob("*.py"))
    path = SHIPPED / f"{name}.py" if name in shipped else Path(name)
    if not path.is_file():
        raise UserError(
            f"no config {name!r}.{_suggestion(path.stem, shipped)} The shipped ones are {', '.join(shipped)}"
        )
    try:
        # A file that builds its own ConfigDict is held to the same keys.
        return edit(base(), _flat(runpy.run_path(str(path))["get_config"]()))
    except Exception as error:
        raise UserError(f"{path}: {error}") from None


def _flat(config: ConfigDict) -> dict[str, Any]:
    return traverse_util.flatten_dict(config.to_dict(), sep=".")


def _suggestion(word: str, valid: list[str]) -> str:
    same_end = [name for name in valid if name.endswith(f".{word}")]
    close = sorted(same_end, key=len) or difflib.get_close_matches(word, valid, 1, 0.5)
    return f" Did you mean {close[0]}?" if close else ""


def _current(flat: dict[str, Any], key: str) -> Any:
    if key not in flat:
        raise UserError(f"no config key {key!r}.{_suggestion(key, list(flat))}")
    return flat[key]


def edit(config: ConfigDict, values: Mapping[str, Any]) -> ConfigDict:
    """Sets dotted keys in place, and returns the config."""
    flat = _flat(config)
    for key, value in values.items():
        kind = type(_current(flat, key))
        if kind is float and type(value) is int:
            value = float(value)
        if type(value) is not kind:
            raise UserError(f"{key} takes {_KINDS[kind]}, not {value!r}")
        config.update_from_flattened_dict({key: value})
    return config


_KINDS = {bool: "True or False", int: "a whole number", float: "a number", str: "text", tuple: "a list"}


def _parse(key: str, text: str, current: Any) -> Any:
    if isinstance(current, str):
        return text
    try:
        if isinstance(current, tuple):
            items = [item.strip(" '\"") for item in text.strip("()[] ").split(",") if item.strip()]
            kind = type(current[0]) if current else str if key.endswith("classes") else int
            return tuple(map(kind, items))
        return ast.literal_eval(text.title() if isinstance(current, bool) else text)
    except (ValueError, SyntaxError):
        return text


def override(config: ConfigDict, texts: Mapping[str, str]) -> ConfigDict:
    """Sets dotted keys from the text of a command line."""
    flat = _flat(config)
    return edit(config, {key: _parse(key, text, _current(flat, key)) for key, text in texts.items()})


def label(texts: Mapping[str, str]) -> str:
    """A folder name for some overrides: readable where they are short and plain, and different for different ones."""
    plain = ",".join(f"{key}={text}" for key, text in sorted(texts.items()))
    safe = re.sub(r"[^\w.,=+-]", "_", plain, flags=re.ASCII)[:80]
    return plain if safe == plain else f"{safe}-{files.digest(plain)[:8]}"
