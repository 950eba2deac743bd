"""From the names on a command line to the files behind them, and the names of what is made from each."""

import collections
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from fer_jax.data import images
from fer_jax.errors import UserError
from fer_jax.progress import log

VIDEOS = (
    ".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".divx", ".wmv", ".asf", ".flv", ".f4v",
    ".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".mxf", ".dv", ".ogv", ".rm", ".rmvb",
    ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".y4m",
)  # fmt: skip
# Phones' HEIC files cannot be read, but must get a row and not vanish.
PICTURES = (*images.EXTENSIONS, ".heic", ".heif")
_OURS = re.compile(r".*\.(labelled|timeline|explained)\.\w+")


class Input(NamedTuple):
    name: str
    """As the user would write it."""
    camera: bool = False

    @property
    def path(self) -> Path:
        return Path(self.name)


def _inside(folder: str, output: Path | None) -> list[str]:
    found: list[str] = []
    visited: set[Path] = set()
    others: collections.Counter[str] = collections.Counter()
    unlisted: list[OSError] = []
    # A folder that cannot be listed becomes an input, and so an unreadable row.
    for parent, folders, names in os.walk(folder, onerror=unlisted.append, followlinks=True):
        visited.add(real := Path(parent).resolve())
        folders[:] = sorted(name for name in folders if name[0] != "." and (real / name).resolve() not in visited)
        ours = output and real.is_relative_to(output.resolve())
        for name in names:
            if name[0] == "." or (ours and _OURS.fullmatch(name)):
                continue
            if (ending := os.path.splitext(name)[1].lower()) in PICTURES + VIDEOS:
                found.append(os.path.join(parent, name))
            else:
                others[ending or "(none)"] += 1
    if others:
        kinds = ", ".join(f"{count:,} {ending}" for ending, count in others.most_common(8))
        log.info("%s: left out %d files that are not named as pictures or videos: %s", folder, others.total(), kinds)
    return sorted([*found, *(error.filename for error in unlisted)], key=_natural)


def _natural(name: str) -> list[str | int]:
    """Puts frame2 before frame10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def expand(names: Sequence[str], output: Path | None = None) -> list[Input]:
    """Each input once, with folders opened. Pictures that an earlier command put in `output` are passed over."""
    cameras = [name for name in names if re.fullmatch("camera(:.+)?", name) and not os.path.exists(name)]
    if cameras:
        if len(names) > 1:
            raise UserError(f"{cameras[0]} runs until it is stopped, so it must be the only input")
        return [Input(cameras[0], camera=True)]
    found = [path for name in names for path in (os.path.isdir(name) and _inside(name, output)) or [name]]
    return [Input(name) for name in {os.path.abspath(name): name for name in found}.values()]


class Products:
    """Where the files made from each input go: under one folder, arranged as the inputs are."""

    def __init__(self, folder: Path, inputs: Sequence[Input]) -> None:
        self.folder = folder
        self._base = os.path.commonpath([os.path.dirname(os.path.abspath(item.name)) for item in inputs])

    def path(self, item: Input, kind: str, suffix: str) -> Path:
        name = "camera" if item.camera else os.path.relpath(item.name, self._base)
        return self.folder / f"{name.removesuffix(suffix)}.{kind}{suffix}"


def require_apart(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuses an output that is an input or another output, under any name."""

    def identity(path: Path) -> object:
        try:
            status = path.stat()
        except OSError:
            return path.resolve()
        return status.st_dev, status.st_ino

    taken = dict.fromkeys(map(identity, inputs), "an input")
    for path in outputs:
        if (key := identity(path)) in taken:
            raise UserError(f"{path} is also {taken[key]}, which would be replaced; choose another place")
        taken[key] = "another output"
