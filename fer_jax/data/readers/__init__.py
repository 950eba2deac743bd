"""One reader per published layout. A reader returns None for a tree that is not its own."""

import functools
from collections.abc import Callable
from pathlib import Path

from fer_jax.data import images
from fer_jax.data.listing import Listing, Tree
from fer_jax.data.readers import affectnet, drawn, fer2013, ferplus, folders, lab, raf, recordio, table, tfds
from fer_jax.data.source import Source
from fer_jax.errors import UserError, choose

READERS: dict[str, Callable[[Tree, Source], Listing | None]] = {
    "recordio": recordio.read,
    "ferplus": ferplus.read,
    "ckextended": fer2013.read_ckextended,
    "fer2013": fer2013.read,
    "raf": raf.read,
    "affectnet": affectnet.read,
    "table": table.read,
    "ckplus": lab.read_ckplus,
    "jaffe": lab.read_jaffe,
    "oulu": lab.read_oulu,
    "mmew": lab.read_mmew,
    "lfw": folders.read_lfw,
    "casia": folders.read_casia,
    "subject_class": functools.partial(folders.read_with_subjects, "subject_class"),
    "class_subject": functools.partial(folders.read_with_subjects, "class_subject"),
    "folders": folders.read,
}
"""In the order in which they are tried."""
OWN = ("table", "subject_class", "class_subject", "folders")
"""The formats of users' own sets."""

_WHERE = {
    "fer2013": (
        "FER2013 is on Kaggle, as challenges-in-representation-learning-facial-expression-recognition-challenge",
        "fer2013.csv, or {train,test}/CLASS/*.jpg",
    ),
    "ferplus": (
        "FER+ is at github.com/microsoft/FERPlus",
        "fer2013new.csv, with fer2013.csv beside it or in ../fer2013",
    ),
    "raf": (
        "RAF-DB is given under agreement at whdeng.cn/RAF/model1.html",
        "EmoLabel/list_patition_label.txt and Image/aligned/",
    ),
    "ckplus": (
        "CK+ is given under agreement at jeffcohn.net/resources",
        "cohn-kanade-images/S005/001/*.png and Emotion/S005/001/*_emotion.txt, or CK+48/CLASS/*.png",
    ),
    "jaffe": ("JAFFE is given on request at zenodo.org, as JAFFE", "files named like KA.AN1.39.tiff"),
    "oulu": (
        "Oulu-CASIA is given under agreement by the University of Oulu's machine vision centre (CMVS)",
        "OriginalImg/VL/Strong/P001/Anger/*.jpeg",
    ),
    "mmew": ("MMEW is given under agreement at github.com/benxianyeteam/MMEW-Dataset", "S03/happiness/S03-01-001.jpg"),
    "lfw": ("LFW is at vis-www.cs.umass.edu/lfw", "First_Last/First_Last_0001.jpg, and pairs.txt"),
    "casia": (
        "CASIA-WebFace is given under agreement by the Institute of Automation, Chinese Academy of Sciences",
        "0000045/001.jpg, or InsightFace's train.rec and train.idx",
    ),
}
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
_ANY_LAYOUT = "a published set (see docs/datasets.md), a folder of images per class, or a CSV table of path and label"


def _guidance(path: Path, key: str) -> str:
    where, layout = _WHERE.get(path.name.lower(), ("", _ANY_LAYOUT))
    return f"\n  {where}." * bool(where) + f"\n  Expected: {layout}.\n  Put it there, or name its place with {key}."


def open_listing(source: Source, key: str = "data.path") -> tuple[Listing, list[Path]]:
    """Recognises the set at `source.path`. Also gives every file whose change could change it."""
    scheme, _, rest = source.path.partition(":")
    if scheme in ("drawn", "tfds"):
        listing = drawn.read(rest) if scheme == "drawn" else tfds.read(rest)
        return listing, listing.files
    path = Path(source.path).expanduser()
    if not source.path or not path.exists():
        raise UserError(f"no data at {source.path!r}.{_guidance(path, key)}")
    if path.is_file() and path.name.lower().endswith((*_ARCHIVES, *images.EXTENSIONS, ".xls", ".xlsx")):
        raise UserError(f"{path} is not a data set as it stands; unpack an archive, and save a spreadsheet as CSV")
    tree = Tree(path.parent if path.is_file() and path.name.lower().startswith("pairs") else path)
    for reader in [choose("data.format", source.format, READERS)] if source.format else READERS.values():
        if found := reader(tree, source):
            return found, [*(tree.root / name for name in tree.files), *found.files]
    wanted = f"{source.format} data" if source.format else "data set that fer_jax can read"
    raise UserError(f"{path} holds no {wanted}.{_guidance(Path(source.format or path), key)}")
