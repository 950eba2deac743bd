"""The run folder: claiming it for one config, its model, and its log of metrics."""

import contextlib
import dataclasses
import json
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
from flax import traverse_util
from jaxtyping import PyTree

from fer_jax import files
from fer_jax.config import base
from fer_jax.data.packed import FaceSet
from fer_jax.data.splits import Protocol
from fer_jax.errors import UserError
from fer_jax.models.folder import Blueprint, Division, Model, stored_architecture
from fer_jax.progress import log
from fer_jax.training import devices

FORMAT_VERSION = 1
RUNTIME_KEYS = ("train.devices", "train.stream", "train.checkpoint_seconds")
"""Keys that change how a run goes, and not what it computes."""

# Files are compared by their content, under "inputs", so that they may move.
_PLACE_KEYS = (
    "loss.teacher",
    "data.path",
    "data.detector_path",
    "data.ferplus_pixels",
    "model.weights",
    "model.triples",
    "pairs",
)


def identity(config: Mapping[str, Any]) -> dict[str, Any]:
    """The dotted keys that decide a run's result."""
    flat = traverse_util.flatten_dict(json.loads(json.dumps(config)), sep=".")
    ignored = {*RUNTIME_KEYS, *_PLACE_KEYS, "model", "checkpoint"}
    return {key: value for key, value in flat.items() if key.removeprefix("pretrain.") not in ignored}


def complete(config: Mapping[str, Any]) -> dict[str, Any]:
    """The same, with the default for each key that did not exist when the config was recorded."""
    return identity(base().to_dict()) | identity({**config, "model": stored_architecture(config["model"])})


def read_config(folder: Path) -> dict[str, Any]:
    config = files.read_json(folder / "config.json", FORMAT_VERSION)
    del config["format_version"]
    return config


def _changes(recorded: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Both values of each key that differs."""
    before, now = (complete(each) for each in (recorded, config))
    keys = sorted(before.keys() | now.keys())
    return {key: (before.get(key), now.get(key)) for key in keys if before.get(key) != now.get(key)}


def recorded_form(config: Mapping[str, Any], records: Iterable[Path]) -> Mapping[str, Any]:
    """The first of some `config.json` files that describes this same run; or else `config`."""
    for path in sorted(records):
        with contextlib.suppress(UserError):
            if not _changes(recorded := read_config(path.parent), config):
                return recorded
    return config


def _refuse_other_use(folder: Path, config: Mapping[str, Any]) -> None:
    contents = {path.name for path in folder.iterdir() if not path.name.startswith(".")} if folder.exists() else set()
    if contents and "config.json" not in contents:
        raise UserError(f"{folder} holds files that are not a run's; choose another --workdir")
    if contents:
        changed = _changes(read_config(folder), config)
        # A config alone is all that is left of a run that was refused before it trained.
        if changed and len(contents) > 1:
            settings = [
                f"{key} was {before!r}, and is now {now!r}"
                for key, (before, now) in changed.items()
                if "inputs." not in key
            ]
            reasons = settings or [f"the {key.removeprefix('inputs.')} has changed since" for key in changed]
            raise UserError("\n  ".join([f"{folder} holds a different run; choose another --workdir.", *reasons]))


@contextlib.contextmanager
def claim(folder: Path, config: Mapping[str, Any], wait: bool = False) -> Iterator[None]:
    """Holds the folder for this config. With `wait`, another process's hold is awaited and not refused."""
    _refuse_other_use(folder, config)
    with contextlib.ExitStack() as stack:
        if devices.is_writer():
            folder.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(folder / ".lock")
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except filelock.Timeout:
                if not wait:
                    raise UserError(f"another process is running in {folder}") from None
                log.info("Waiting for the process that is running in %s", folder)
                stack.enter_context(lock)
            _refuse_other_use(folder, config)
            if not (folder / "results.json").is_file():
                files.remove_drafts(folder)
                files.write_json(folder / "config.json", {"format_version": FORMAT_VERSION, **config})
        devices.anywhere(False)
        yield


def finished(folder: Path) -> bool:
    """`results.json` is written last."""
    return devices.anywhere(devices.is_writer() and (folder / "results.json").is_file())[0]


def trained_model(
    blueprint: Blueprint, variables: PyTree, faces: FaceSet, protocol: Protocol, fold: int | None = None
) -> Model:
    """The weights with what they must remember of their set, wherever they are copied to."""
    division = Division(faces.digest, dataclasses.asdict(protocol), fold)
    return Model(blueprint, variables, faces.facts()["detector"], faces.aligned, division)


class MetricsLog:
    """`metrics.jsonl` and TensorBoard's scalars. Both are rewritten from the checkpoint, so no line is doubled."""

    def __init__(self, folder: Path, lines: Sequence[dict[str, Any]]) -> None:
        self.folder, self.lines = folder, list(lines)
        self._board: Any = None
        if lines:
            self._write()

    def add(self, line: dict[str, Any]) -> None:
        self.lines.append(line)
        self._write()

    def _write(self) -> None:
        if not devices.is_writer():
            return
        files.write_text(self.folder / "metrics.jsonl", "".join(json.dumps(line) + "\n" for line in self.lines))
        # Imported late: where PyTorch is installed, this loads it, and would hold up the first step.
        from tensorboardX import event_file_writer, summary
        from tensorboardX.proto.event_pb2 import Event

        new, place = self.lines[-1:], (self.folder / "tensorboard").absolute()
        with files.naming(place):
            if self._board is None:
                shutil.rmtree(place, ignore_errors=True)
                place.mkdir()
                # Not SummaryWriter, whose thread would meet a full disk with a traceback.
                self._board, new = event_file_writer.EventsWriter(str(place / "events")), self.lines
            for line in new:
                for name, value in line.items():
                    if isinstance(value, float):
                        scalar = summary.scalar(name, value)
                        self._board.write_event(Event(wall_time=time.time(), step=line["step"], summary=scalar))
            self._board.flush()

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
