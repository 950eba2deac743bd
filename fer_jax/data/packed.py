"""A prepared set: decoded faces of one size in one file, with an index. The cache holds the same."""

import dataclasses
import functools
import json
import os
import weakref
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fer_jax import files
from fer_jax.data import names
from fer_jax.data.listing import Listing, Sample
from fer_jax.errors import UserError

FORMAT_VERSION = 1
DESCRIPTION, INDEX, PIXELS = "set.json", "index.jsonl", "faces.u8"
_ENTRIES = {"format", "size", "channels", "equalize", "detector", "notes", "digest", "origin"}
_REMEDY = "delete the folder and prepare it again"


class Row(NamedTuple):
    """A line of the index."""

    name: str
    label: str
    split: str
    subject: str
    content: str
    """A hash of the decoded source image, equal for exact duplicates."""
    found: bool
    """False for a photo in which no face was found, and which was resized whole."""
    shares: dict[str, float] | None
    error: str
    """Why the image could not be read; its pixels are then zeros."""


class Pack:
    """An open prepared set."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.description: dict[str, Any] = files.read_json(folder / DESCRIPTION, FORMAT_VERSION)
        if missing := _ENTRIES - self.description.keys():
            raise UserError(f"{folder / DESCRIPTION}: damaged (no {min(missing)}); {_REMEDY}")
        try:
            index = (folder / INDEX).read_text(encoding="ascii").splitlines()
            self.rows = [Row(*row) for row in json.loads(f"[{','.join(index)}]")]
        except (ValueError, TypeError) as error:
            raise UserError(f"{folder / INDEX}: damaged ({error}); {_REMEDY}") from None
        size = self.description["size"]
        self.shape = (size, size, self.description["channels"])
        self.image_bytes = size * size * self.shape[2]
        self._file = os.open(folder / PIXELS, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        if os.fstat(self._file).st_size != len(self.rows) * self.image_bytes:
            raise UserError(f"{folder / PIXELS}: cut short; {_REMEDY}")

    def read(self, rows: np.ndarray) -> np.ndarray:
        """uint8 [*rows.shape, size, size, channels]. Read and not mapped, so that memory stays flat."""
        faces = np.empty((rows.size, *self.shape), np.uint8)
        for face, row in zip(faces, rows.ravel().tolist(), strict=True):
            os.preadv(self._file, [face.data], row * self.image_bytes)
        return faces.reshape(*rows.shape, *self.shape)

    def image(self, row: int) -> Image.Image:
        if self.rows[row].error:
            raise ValueError(self.rows[row].error)
        return Image.fromarray(self.read(np.array(row)).squeeze())

    def listing(self) -> Listing:
        """The pack as a source, to be packed again at another size."""
        samples = (
            Sample(
                row.name,
                row.label,
                functools.partial(self.image, i),
                row.split,
                row.subject,
                shares=row.shares,
                found=row.found,
            )
            for i, row in enumerate(self.rows)
        )
        return Listing(self.description["format"], samples, grey=self.shape[2] == 1, notes=self.description["notes"])


@dataclasses.dataclass(frozen=True)
class FaceSet:
    """The readable images of a pack that have one of the wanted classes. Arrays are indexed by position here."""

    pack: Pack
    classes: tuple[str, ...]
    places: np.ndarray
    """Each image's row in the pack."""

    @classmethod
    def select(cls, pack: Pack, wanted: tuple[str, ...] = ()) -> "FaceSet":
        present = {row.label for row in pack.rows if not row.error}
        classes = {names.class_name(name) for name in wanted} or present
        if not classes & present:
            has = f"has {', '.join(sorted(present)[:12])}, and none of data.classes" if present else "has no images"
            raise UserError(f"the set {has}")
        places = [i for i, row in enumerate(pack.rows) if row.label in classes and not row.error]
        return cls(pack, tuple(sorted(classes & present)), np.array(places))

    def __len__(self) -> int:
        return len(self.places)

    @functools.cached_property
    def rows(self) -> list[Row]:
        return [self.pack.rows[place] for place in self.places]

    def column(self, field: str) -> np.ndarray:
        return np.array([getattr(row, field) for row in self.rows])

    @functools.cached_property
    def labels(self) -> np.ndarray:
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers[row.label] for row in self.rows], np.int32)

    @functools.cached_property
    def targets(self) -> np.ndarray:
        """What training aims at: the labels, or [images, classes] distributions where the set has votes."""
        if not any(row.shares for row in self.rows):
            return self.labels
        votes = np.array([[(row.shares or {row.label: 1}).get(name, 0) for name in self.classes] for row in self.rows])
        return (votes / votes.sum(1, keepdims=True)).astype(np.float32)

    def read(self, positions: np.ndarray) -> np.ndarray:
        return self.pack.read(self.places[positions])

    @property
    def digest(self) -> str:
        """Names the content, wherever it is stored."""
        return files.digest([self.pack.description["digest"], self.classes])

    @property
    def aligned(self) -> bool:
        """Whether the faces sit on a template of landmarks, as they came or as they were prepared."""
        description = self.pack.description
        if description["detector"]:
            return description["detector"] != "haar" and description.get("align", True)
        return description["format"] in ("raf", "lfw", "recordio")

    def facts(self) -> dict[str, Any]:
        """How the set was read, for results and reports."""
        description = self.pack.description
        unreadable = [row.error for row in self.pack.rows if row.error]
        notes = list(description["notes"])
        if others := len(self.pack.rows) - len(self) - len(unreadable):
            notes.append(f"Left out {others:,} images of classes outside data.classes.")
        missed = sum(not row.found for row in self.rows)
        if missed:
            notes.append(f"Found no face in {missed:,} photos, and resized them whole.")
        facts = {"format": description["format"], "detector": description["detector"], "no_face": missed}
        return facts | {"unreadable": unreadable, "notes": notes}
