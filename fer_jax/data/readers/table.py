"""A user's table of path and label, and optionally subject and split."""

import functools
from collections.abc import Iterable
from pathlib import Path

from fer_jax.data import images, names, text
from fer_jax.data.listing import Listing, Sample, Tree
from fer_jax.data.source import Source
from fer_jax.errors import UserError

_REQUIRED = {
    "path": ("pth", "file", "filename", "filepath", "image", "imagepath"),
    "label": ("class", "expression", "emotion"),
}
_OPTIONAL = {"subject": ("subjectid", "person", "participant"), "split": ("usage",)}


def from_file(path: Path, form: str = "table") -> Listing:
    samples, files = [], []
    spell_class, spell_subject = names.first_spelling(), names.first_spelling()
    for place, row in text.table(path, _REQUIRED, _OPTIONAL):
        for column, value in row.items():
            if not value:
                raise UserError(f"{place}: the {column} is empty")
        name = row["path"].replace("\\", "/")
        file = path.parent / name
        if not file.is_file():
            raise UserError(f"{place}: no image at {name!r}; paths start from the table's folder")
        split = names.required_split(row["split"], place) if "split" in row else "all"
        label, subject = spell_class(names.class_name(row["label"])), spell_subject(row.get("subject", ""))
        load = functools.partial(images.decode, file)
        samples.append(Sample(name, label, load, split, subject, place=f"{place}, {name}"))
        files.append(file)
    return Listing(form, samples, files=files)


def find(tree: Tree, columns: Iterable[str] = _REQUIRED) -> list[Path]:
    """The tables that have these columns."""
    wanted = {column: _REQUIRED[column] for column in columns}
    return [path for path in tree.find(r".*\.[ct]sv") if text.has_columns(path, wanted)]


def read(tree: Tree, source: Source) -> Listing | None:
    if tree.path.is_file():
        return from_file(tree.path)
    tables = find(tree)
    if len(tables) > 1:
        raise UserError(
            f"{tree.path} holds several tables, {tables[0].name} and {tables[1].name} among them; "
            "name one, or set data.format=folders"
        )
    return from_file(tables[0]) if tables else None
