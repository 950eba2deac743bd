"""Decoding, detecting, aligning and packing a set, once and resumably."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import shutil
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock

from fer_jax import faces, files
from fer_jax.data import crops, images, packed, readers
from fer_jax.data.listing import Sample
from fer_jax.data.packed import FaceSet, Pack, Row
from fer_jax.data.source import Source
from fer_jax.errors import UserError
from fer_jax.framing import Framing
from fer_jax.progress import Progress, log

_CHUNK = 64
_THREADS = min(os.cpu_count() or 1, 16)
# The points of a sweep share one index, which for CASIA-WebFace takes 200 MB.
_open_packs: weakref.WeakValueDictionary[Path, Pack] = weakref.WeakValueDictionary()


class Job:
    """A recognised set and the way to pack it. Making one checks the path, and decodes nothing."""

    def __init__(self, source: Source, framing: Framing, key: str = "data.path") -> None:
        self.source, self.framing = source, framing
        path = Path(source.path).expanduser()
        self.prepared = Pack(path) if (path / packed.DESCRIPTION).is_file() else None
        if self.prepared:
            self.listing, self.files = self.prepared.listing(), sorted(path.iterdir())
        else:
            self.listing, self.files = readers.open_listing(source, key)
        if self.listing.grey:
            self.framing = dataclasses.replace(framing, channels=1)
        photos = self.listing.photos if source.faces == "auto" else source.faces == "photos"
        self.detector = source.detector if photos and not self.prepared else ""
        self.may_be_photos = source.faces == "auto" and not self.prepared and self.listing.format in readers.OWN
        if self.detector and source.detector_path:
            weights = Path(source.detector_path).expanduser()
            self.files += sorted(weights.rglob("?net.lz4")) if weights.is_dir() else [weights]

    def require_outside(self, output: Path) -> None:
        """What is written inside a set would be read as part of it."""
        if output.resolve().is_relative_to(Path(self.source.path).expanduser().resolve()):
            raise UserError(f"{output} is inside the set {self.source.path}; choose a place outside it")

    def _names(self) -> tuple[str, str]:
        """One digest for the request, and one for the state of its files."""
        request = dataclasses.replace(
            self.source, path=os.path.abspath(self.source.path), classes=(), skip_unreadable=False,
            faces="auto", detector="yunet", detector_path="",
        )  # fmt: skip
        if self.listing.format in ("drawn", "tfds"):
            request = dataclasses.replace(request, path=self.source.path)
        settings = [packed.FORMAT_VERSION, dataclasses.asdict(request), dataclasses.asdict(self.framing), self.detector]
        if self.may_be_photos:
            # The same set packed as crops on request has not been checked.
            settings.append("checked")
        state = hashlib.sha256(_code_digest())
        for path in self.files:
            # A missing file is reported when it is read, with the place that names it.
            with contextlib.suppress(OSError):
                status = os.stat(path)
                state.update(
                    f"{os.path.abspath(path)!a} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()
                )
        return files.digest(settings), state.hexdigest()[:16]

    def load(self, any_framing: bool = False) -> FaceSet:
        """The set, from the cache if its files have not changed. `any_framing` takes a prepared set as it is."""
        stored = self.prepared.description if self.prepared else {}
        if self.prepared and (any_framing or dataclasses.asdict(self.framing).items() <= stored.items()):
            return self._checked(self.prepared)
        if stored.get("equalize") and not self.framing.equalize:
            raise UserError(f"{self.source.path} was prepared with input.equalize, which this model does not use")
        request, state = self._names()
        home = files.cache_folder() / "sets" / request
        home.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(home / "lock"):
            if not (home / state).is_dir():
                for stale in home.iterdir():
                    if stale.is_dir() and not stale.name.startswith(state):
                        shutil.rmtree(stale)
                self._pack(draft := home / f"{state}.partial", home / state, state)
                draft.replace(home / state)
            pack = _open_packs[home / state] = _open_packs.get(home / state) or Pack(home / state)
            return self._checked(pack)

    def save(self, output: Path) -> FaceSet:
        """Packs the set into a folder of the user's. The same request again finds it done, or goes on with it."""
        identity = files.digest(self._names())
        self.require_outside(output)
        partial = output.absolute().with_name(f".{output.absolute().name}.partial")
        partial.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(partial / "lock"):
            if output.exists() and (output.is_file() or any(output.iterdir())):
                shutil.rmtree(partial)
                pack = Pack(output) if (output / packed.DESCRIPTION).is_file() else None
                if not pack or pack.description["origin"] != identity:
                    raise UserError(f"{output} already holds something else; choose another --output")
                return self._checked(pack)
            self._pack(draft := partial / identity, output, identity)
            # A refused set stays a draft: its work is kept, and the output is free for the mended one.
            checked = self._checked(Pack(draft))
            checked.pack.folder = draft.replace(output)
            shutil.rmtree(partial)
            return checked

    def _checked(self, pack: Pack) -> FaceSet:
        errors = [row.error for row in pack.rows if row.error]
        if errors and not self.source.skip_unreadable:
            shown = "\n  ".join(errors[:5]) + f"\n  and {len(errors) - 5:,} more" * (len(errors) > 5)
            raise UserError(
                f"{self.source.path} has unreadable images:\n  {shown}\n"
                "Mend them, or leave them out with --config.data.skip_unreadable=True"
            )
        try:
            return FaceSet.select(pack, self.source.classes)
        except UserError as error:
            raise UserError(f"{self.source.path}: {error}") from None

    def _pack(self, draft: Path, output: Path, origin: str) -> None:
        """Fills `draft`, or goes on with it. Errors name `output`."""
        # The cascade never aligns, so a model cannot record which of its searches it had: a set gets the thorough one.
        aligning = self.source.align or self.detector == "haar"
        detect = faces.detector(self.detector, self.source.detector_path, aligning) if self.detector else None
        if self.may_be_photos and not draft.exists():
            crops.require_crops(list(self.listing.samples), self.source.path)
        log.info("Preparing %s (%s)", self.source.path, self.listing.format)
        draft.mkdir(exist_ok=True)
        image_bytes = self.framing.size**2 * self.framing.channels
        with (
            files.naming(output),
            (draft / packed.INDEX).open("a+b") as index,
            (draft / packed.PIXELS).open("a+b") as pixels,
        ):
            # Whatever an interrupted attempt left half-written is cut off.
            index.seek(0)
            whole = [line for line in index if line.endswith(b"\n")][: pixels.tell() // image_bytes]
            index.truncate(sum(map(len, whole)))
            pixels.truncate(len(whole) * image_bytes)
            for row, face in self._convert_all(len(whole), detect):
                pixels.write(face or bytes(image_bytes))
                index.write(json.dumps(row).encode() + b"\n")
        content = hashlib.sha256(files.file_digest(draft / packed.PIXELS).encode())
        with (draft / packed.INDEX).open("rb") as file:
            for line in file:
                row = Row(*json.loads(line))
                content.update(json.dumps(row._replace(error=str(bool(row.error)))).encode())
        description = {
            "format_version": packed.FORMAT_VERSION,
            "format": self.listing.format,
            **dataclasses.asdict(self.framing),
            "detector": self.prepared.description["detector"] if self.prepared else self.detector,
            "align": self.prepared.description.get("align", True) if self.prepared else self.source.align,
            "notes": self.listing.notes,
            "digest": content.hexdigest()[:16],
            "origin": origin,
        }
        files.write_json(draft / packed.DESCRIPTION, description)

    def _convert_all(self, done: int, detect: faces.Detector | None) -> Iterator[tuple[Row, bytes]]:
        samples = self.listing.samples
        chunks = _chunks(itertools.islice(samples, done, None), _CHUNK)
        # Rows of pixels are parsed under the interpreter's lock, where threads only get in each other's way.
        threads = 1 if self.listing.grey else _THREADS

        def convert(chunk: list[Sample]) -> list[tuple[Row, bytes]]:
            return [self._convert(sample, detect) for sample in chunk]

        total = len(samples) if isinstance(samples, list) else None
        with ThreadPoolExecutor(threads) as pool, Progress("preparing", total, done) as progress:
            for group in _chunks(chunks, 4 * threads):
                for converted in (pool.map if threads > 1 else map)(convert, group):
                    yield from converted
                    progress.advance(len(converted))

    def _convert(self, sample: Sample, detect: faces.Detector | None) -> tuple[Row, bytes]:
        row = Row(sample.name, sample.label, sample.split, sample.subject, "", True, sample.shares, "")
        try:
            image = sample.load()
            face = sample.face or (faces.central(detect(image), image) if detect else None)
            framed = faces.frame(image, face, self.framing)
        except (OSError, ValueError) as error:
            return row._replace(error=f"{sample.place or sample.name}: {images.cause(error)}"), b""
        content = hashlib.sha256(image.tobytes()).hexdigest()[:16]
        return row._replace(content=content, found=bool(face) if detect else sample.found), framed.tobytes()


def _chunks(items: Iterable, size: int) -> Iterator[list]:
    iterator = iter(items)
    return iter(lambda: list(itertools.islice(iterator, size)), [])


def _code_digest() -> bytes:
    """Changes when a reader does, so that a corrected reader is not hidden by the cache."""
    package = Path(__file__).parent.parent
    sources = sorted([*package.glob("data/**/*.py"), *package.glob("faces/*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()
