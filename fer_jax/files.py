"""Files that appear whole or not at all."""

import contextlib
import csv
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fer_jax.errors import UserError


def cache_folder() -> Path:
    """Where decoded sets and compiled programs are kept. Everything in it can be made again."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fer_jax"
    return Path(os.environ.get("FER_JAX_CACHE") or default)


def digest(value: Any) -> str:
    """A short, stable name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts `path` in an error that names no file, as that of a full disk does."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


def _draft(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Clears what a killed process was writing. The caller must have the folder to itself."""
    for path in folder.glob(f".{'[0-9a-f]' * 8}.*"):
        _remove(path)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write a file or a folder at, which takes the place of `path` if nothing fails."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, old = _draft(path), _draft(path)
    try:
        with naming(path):
            yield draft
        if draft.is_dir() and path.is_dir():
            path.replace(old)
        draft.replace(path)
    finally:
        _remove(draft)
        _remove(old)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path, newest_version: int | None = None) -> Any:
    """Reads one of our JSON files, and refuses a `format_version` past the newest that this release knows."""
    try:
        value = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path}: not valid JSON: {error}") from None
    if newest_version is not None:
        version = value.get("format_version") if isinstance(value, dict) else None
        if not isinstance(version, int):
            raise UserError(f"{path}: no format_version, so fer_jax did not write it")
        if version > newest_version:
            raise UserError(f"{path}: format version {version} is newer than this release reads; upgrade fer_jax")
    return value


def inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        csv.writer(file).writerows(map(inert, row) for row in rows)
