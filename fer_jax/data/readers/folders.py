"""A folder per class or per person, or both, and perhaps one per split."""

import collections
import posixpath
from collections.abc import Collection

from fer_jax.data import images, names
from fer_jax.data.listing import Listing, Tree, left_out
from fer_jax.data.readers import table
from fer_jax.data.source import Source
from fer_jax.errors import UserError

_PHOTO_SIZE = (250, 250)
_LEVELS = {"subject_class": ("subject", "class"), "class_subject": ("class", "subject")}


def _depth_of_classes(paths: Collection[list[str]]) -> int:
    """How many folders merely enclose the set."""
    depth = 0
    while True:
        below = {parts[depth] for parts in paths if len(parts) > depth}
        if len(below) != 1 or names.split_name(*below) or all(len(parts) <= depth + 1 for parts in paths):
            return depth
        depth += 1


def _places(tree: Tree, inner_splits: bool = True) -> dict[str, tuple[str, list[str]]]:
    """For each folder of images, its split and the other parts of its path. Splits may be inside the classes."""
    paths = {folder: folder.split("/") for folder in sorted(set(map(posixpath.dirname, tree.images)) - {""})}
    depth = _depth_of_classes(paths.values())
    paths = {folder: parts[depth:] for folder, parts in paths.items() if parts[depth:]}
    for level in range(1 + inner_splits):
        splits = {folder: names.split_name(parts[level]) for folder, parts in paths.items() if parts[level:]}
        if not any(splits.values()):
            continue
        places = {}
        for folder, parts in paths.items():
            if not (split := splits.get(folder)):
                raise UserError(f"{tree.path}: the images in {folder} stand beside the splits, and in none; move them")
            # An archive unpacked into a folder of its own name gives train/train.
            places[folder] = split, [part for part in parts if names.split_name(part) != split]
        return places
    return {folder: ("all", parts) for folder, parts in paths.items()}


def class_folders(tree: Tree, form: str, codes: dict[int, str] | None = None) -> Listing | None:
    """`codes` gives the meaning of folders that are named by number."""
    levels = _LEVELS.get(form, ("class",))
    meanings, spell_class, spell_subject = {}, names.first_spelling(), names.first_spelling()
    places = _places(tree, inner_splits=len(levels) == 1)
    for folder, (split, parts) in places.items():
        if len(parts) >= len(levels):
            named = dict(zip(levels, parts, strict=False))
            label = named["class"]
            coded = codes and label.isdigit() and names.decode_label(label, codes, str(tree.root / folder))
            label = coded or spell_class(names.class_name(label))
            meanings[folder] = label, split, spell_subject(named.get("subject", ""))
    samples = [tree.sample(name, *known) for name in tree.images if (known := meanings.get(posixpath.dirname(name)))]
    if not samples:
        return None
    notes = left_out(len(tree.images) - len(samples), f"images that are in no {'/'.join(levels)} folder")
    above = min(folder.count("/") + 1 - len(parts) for folder, (_, parts) in places.items())
    inside = [name for name in tree.others if name.count("/") > above]
    for extension, count in collections.Counter(posixpath.splitext(name)[1].lower() for name in inside).items():
        notes += left_out(count, f"files of type {extension or '(none)'}, which is not read as an image")
    return Listing(form, samples, notes=notes)


def _people(tree: Tree, source: Source, form: str, pattern: str) -> Listing | None:
    found = tree.match(pattern)
    if not found or (2 * len(found) < len(tree.images) and not source.format):
        return None
    # "happy/happy_0001.jpg" fits LFW's pattern too.
    if not source.format and any(names.is_expression(match[1]) for match in found.values()):
        return None
    # Downloads may hold the same photos twice, as lfw/ beside lfw_funneled/.
    once = {match[0]: name for name, match in reversed(found.items())}
    samples = [tree.sample(name, found[name][1], subject=found[name][1]) for name in sorted(once.values())]
    try:
        photos = images.decode(tree.root / samples[0].name).size == _PHOTO_SIZE
    except (OSError, ValueError) as error:
        raise UserError(f"{tree.root / samples[0].name}: {error}") from None
    notes = left_out(len(tree.images) - len(samples), "images that are second copies or are not named as in this set")
    return Listing(form, samples, photos=photos, notes=notes)


def read_lfw(tree: Tree, source: Source) -> Listing | None:
    # Without a pairs file or a surname, "cat/cat_0001.jpg" is more likely a user's own class.
    if not (source.format or tree.find(r"pairs\w*\.(txt|csv)") or tree.match(r"([^/]+_[^/]+)/\1_\d{4}")):
        return None
    return _people(tree, source, "lfw", r"([^/]+)/\1_\d{4}")


def read_casia(tree: Tree, source: Source) -> Listing | None:
    return _people(tree, source, "casia", r"(\d{7})/\d{3}")


def read_with_subjects(form: str, tree: Tree, source: Source) -> Listing | None:
    """Only when asked for, since names cannot show that a folder is a person."""
    return class_folders(tree, form) if source.format else None


def _require_plain_classes(tree: Tree, listing: Listing) -> None:
    """Refuses layouts in which people or batches would silently become classes, or people land in two splits."""
    classes = {sample.label for sample in listing.samples}
    expressions = any(map(names.is_expression, classes))
    if not expressions and (lists := table.find(tree, ["path"])):
        raise UserError(
            f"{lists[0]} lists images, but has no column named label; "
            "name it so, or set data.format=folders to take the folders as the classes"
        )
    nested = [parts for _, parts in _places(tree).values() if len(parts) > 1]
    if not expressions and (found := [path for path in nested if any(map(names.is_expression, path[1:]))]):
        raise UserError(
            f"{tree.path}: {'/'.join(found[0])} looks like a class, but is below the folder {found[0][0]}. If those "
            "outer folders are people, set data.format=subject_class; if splits, name them train, validation and "
            "test; if the classes, set data.format=folders"
        )
    classes_of = collections.Counter(inner for _, inner in {(path[0], path[1].casefold()) for path in nested})
    shared = sorted(inner for inner, count in classes_of.items() if count > 1)
    # Where other classes outnumber the inner names, they are the people, and those their numbered clips.
    people = len(classes_of) >= (2 if expressions else len(classes))
    if shared and people and all(sample.split == "all" for sample in listing.samples):
        raise UserError(
            f"{tree.path}: several classes hold a folder named {shared[0]}. If such folders are people, set "
            "data.format=class_subject, which keeps each on one side of a split; if not, set data.format=folders"
        )


def read(tree: Tree, source: Source) -> Listing | None:
    listing = class_folders(tree, "folders")
    if listing and not source.format:
        _require_plain_classes(tree, listing)
    return listing
