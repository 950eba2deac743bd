"""The table of predictions: its rows, its three forms, and going on with an unfinished one."""

import contextlib
import csv
import io
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TextIO

import filelock

from fer_jax import files
from fer_jax.errors import UserError
from fer_jax.inference.predictor import Prediction
from fer_jax.progress import log

_FIRST = ("source", "frame", "time", "face", "status", "x", "y", "width", "height", "label")
_LAST = ("detector", "error")


class Row(NamedTuple):
    source: str
    frame: int
    time: float | None
    face: int | None
    status: str
    prediction: Prediction | None
    detector: str
    error: str = ""


def _cells(row: Row, classes: Sequence[str]) -> list[Any]:
    answer: list[Any] = [None] * (5 + len(classes))
    if found := row.prediction:
        answer = [*found.box, found.label, *(round(value, 6) for value in found.probabilities.values())]
    time = None if row.time is None else round(row.time, 6)
    return [row.source, row.frame, time, row.face, row.status, *answer, row.detector, row.error]


def _row(cells: Sequence[Any], classes: Sequence[str]) -> Row:
    source, frame, time, face, status, x, y, width, height, label, *scores, detector, error = cells
    row = Row(source, int(frame), None if time in ("", None) else float(time), None, status, None, detector, error)
    if status != "ok":
        return row
    label = label if label in classes else label.removeprefix("'")
    box, probabilities = (int(x), int(y), int(width), int(height)), dict(zip(classes, map(float, scores), strict=True))
    return row._replace(face=int(face), prediction=Prediction(box, label, probabilities))


class Form(Protocol):
    header: str

    def text(self, rows: Sequence[Row]) -> str: ...


class Csv:
    def __init__(self, classes: Sequence[str]) -> None:
        self.classes, self.header = classes, self._lines([[*_FIRST, *classes, *_LAST]])

    @staticmethod
    def _lines(rows: Iterable[Sequence[object]]) -> str:
        csv.writer(buffer := io.StringIO()).writerows(map(files.inert, row) for row in rows)
        return buffer.getvalue()

    def text(self, rows: Sequence[Row]) -> str:
        return self._lines(_cells(row, self.classes) for row in rows)

    def read(self, lines: Iterable[str]) -> Iterator[Row]:
        return (_row(cells, self.classes) for cells in itertools.islice(csv.reader(lines), 1, None))


class JsonLines:
    header = ""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = classes

    def _line(self, row: Row) -> str:
        cells = _cells(row, self.classes)
        scores = dict(zip(self.classes, cells[len(_FIRST) :], strict=False)) if row.prediction else None
        values = [*cells[: len(_FIRST)], scores, *cells[-len(_LAST) :]]
        return json.dumps(dict(zip((*_FIRST, "probabilities", *_LAST), values, strict=True)), ensure_ascii=False) + "\n"

    def text(self, rows: Sequence[Row]) -> str:
        return "".join(map(self._line, rows))

    def read(self, lines: Iterable[str]) -> Iterator[Row]:
        for line in lines:
            *first, scores, detector, error = json.loads(line).values()
            yield _row([*first, *(scores or {}).values(), detector, error], self.classes)


class Readable:
    """Columns for a terminal, whose widths are known before the first row."""

    def __init__(self, classes: Sequence[str], sources: Sequence[str]) -> None:
        self._widths = min(max(6, *map(len, sources)), 60), 5, 7, 4, max(10, *map(len, classes)), 11, 18, 0
        self.header = self._line(
            "source", "frame", "time", "face", "label", "probability", "x,y,width,height", "detector"
        )

    def _line(self, *cells: object) -> str:
        line = "  ".join(str(cell).ljust(width) for cell, width in zip(cells, self._widths, strict=False)).rstrip()
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) + "\n"

    def text(self, rows: Sequence[Row]) -> str:
        lines = []
        for row in rows:
            place, answer = ("", "") if row.time is None else (row.frame, f"{row.time:.3f}"), ("", row.status, "", "")
            if found := row.prediction:
                chance = f"{found.probabilities[found.label]:.0%}"
                answer = str(row.face), found.label, chance, ",".join(map(str, found.box))
            lines.append(self._line(row.source, *place, *answer, row.detector))
        return "".join(lines)


class Table(NamedTuple):
    file: TextIO
    form: Form
    recorded: Iterable[list[Row]] = ()
    """Each frame's rows, from an attempt that was interrupted."""

    def add(self, rows: Sequence[Row]) -> None:
        self.file.write(self.form.text(rows))
        self.file.flush()


def _lines(path: Path, end: int) -> Iterator[str]:
    with path.open("rb") as file:
        for line in file:
            if (end := end - len(line)) >= 0 and line.endswith(b"\n"):
                yield line.decode()


def _by_frame(rows: Iterable[Row]) -> Iterator[list[Row]]:
    return (list(group) for _, group in itertools.groupby(rows, lambda row: (row.source, row.frame)))


def _whole_length(path: Path, form: Csv | JsonLines) -> int:
    """The bytes before the last frame, of which a killed process may have written only some rows."""
    read = ended = length = 0

    def counted() -> Iterator[str]:
        nonlocal read
        for line in _lines(path, path.stat().st_size):
            read += len(line.encode())
            yield line

    last = None
    with contextlib.suppress(ValueError, csv.Error):
        for row in form.read(counted()):
            if (row.source, row.frame) != last:
                length, last = ended, (row.source, row.frame)
            ended = read
    return length


@contextlib.contextmanager
def continued(path: Path, form: Csv | JsonLines, request: str) -> Iterator[Table]:
    """Opens a table to add to. Until it is whole, a hidden file beside it holds the digest of its `request`."""
    marker, lock = (path.with_name(f".{path.name}.{suffix}") for suffix in ("unfinished", "lock"))
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.naming(path), contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(lock, timeout=0))
        except filelock.Timeout:
            raise UserError(f"another process is writing {path}") from None
        stack.callback(lock.unlink, missing_ok=True)
        length = _whole_length(path, form) if marker.exists() and path.exists() else 0
        if length:
            if marker.read_text() != request:
                raise UserError(
                    f"{path} is unfinished, and was begun with other inputs or options; "
                    "repeat that command, delete the file, or choose another --output"
                )
            log.info("%s is unfinished; going on after its rows", path)
        file = stack.enter_context(path.open("a", newline="", encoding="utf-8", errors="backslashreplace"))
        file.truncate(length)
        files.write_text(marker, request)
        file.write("" if length else form.header)
        yield Table(file, form, _by_frame(form.read(_lines(path, length))))
        file.flush()
        marker.unlink()
