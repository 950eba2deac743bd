"""Orbax checkpoints of the training state and the metrics so far, which every process saves together."""

import os
import re
import threading
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
from jaxtyping import PyTree

from fer_jax.errors import UserError
from fer_jax.progress import log

# Orbax numbers its operations per process, so runs side by side take turns.
_turn = threading.Lock()


def _cause(error: Exception) -> str:
    """TensorStore buries the system's own words in a page of text."""
    found = re.search(r"os_error_code='(\d+)'", str(error))
    return os.strerror(int(found[1])) if found else str(error)[:200]


class Checkpoints:
    """Keeps the newest two, so that a damaged one is not the only one."""

    def __init__(self, folder: Path) -> None:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self.folder = folder
        with _turn:
            self._manager = ocp.CheckpointManager(folder.absolute(), options=options)

    def save(self, step: int, arrays: PyTree, notes: dict[str, Any]) -> None:
        if step not in self._manager.all_steps():
            parts = ocp.args.Composite(arrays=ocp.args.StandardSave(arrays), notes=ocp.args.JsonSave(notes))
            with _turn:
                try:
                    self._manager.save(step, args=parts, force=True)
                except (OSError, ValueError) as error:
                    raise UserError(
                        f"{self.folder}: cannot save step {step} ({_cause(error)}). Earlier checkpoints are kept, "
                        "and the same command goes on from them"
                    ) from None

    def restore(self, like: PyTree) -> tuple[PyTree, dict[str, Any]] | None:
        """The newest checkpoint that opens, placed on the devices of `like`; None if there has been none."""
        shapes = jax.tree.map(ocp.utils.to_shape_dtype_struct, like)
        parts = ocp.args.Composite(arrays=ocp.args.StandardRestore(shapes), notes=ocp.args.JsonRestore())
        damaged: dict[int, Exception] = {}
        with _turn:
            for step in sorted(self._manager.all_steps(), reverse=True):
                try:
                    restored = self._manager.restore(step, args=parts)
                except Exception as error:
                    damaged[step] = error
                    continue
                for newer in damaged:
                    log.warning("The checkpoint of step %d is damaged; going on from step %d", newer, step)
                    self._manager.delete(newer)
                return restored["arrays"], restored["notes"]
        if damaged:
            cause = _cause(damaged[max(damaged)])
            raise UserError(f"{self.folder}: no checkpoint opens ({cause}); delete this folder to start afresh")
        return None
