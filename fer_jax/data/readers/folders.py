"""A folder per class or per person, perhaps below a folder per split."""

import collections
from pathlib import PurePosixPath

from fer_jax.data import images, names
from fer_jax.data.listing import Listing, Tree, left_out
from fer_jax.data.readers import table
from fer_jax.data.source import Source
from fer_jax.errors import UserError

_PHOTO_SIZE = (250, 250)


def _depth_of_classes(paths: list[list[str]]) -> int:
    """How many folders merely enclose the set."""
    depth = 0
    while True:
        below = {parts[depth] for parts in paths if len(parts) > depth + 1}
        if len(below) != 1 or names.split_name(*below) or all(len(parts) <= depth + 2 for parts in paths):
            return depth
        depth += 1


def class_folders(tree: Tree, form: str, codes: dict[int, str] | None = None) -> Listing | None:
    """`codes` gives the meaning of folders that are named by number."""
    paths = [name.split("/") for name in tree.images]
    depth = _depth_of_classes(paths)
    top = {parts[depth] for parts in paths if len(parts) > depth + 1}
    splits = {folder: names.split_name(folder) for folder in top}
    has_splits = any(splits.values())
    if has_splits and (stray := sorted(folder for folder, split in splits.items() if not split)):
        raise UserError(f"{tree.path}: the folder {stray[0]} stands beside the splits, and is none; move it out")
    samples, labels = [], {}
    for name, parts in zip(tree.images, paths, strict=True):
        if len(parts) > depth + has_splits + 1:
            folder = parts[depth + has_splits]
            if folder not in labels:
                coded = codes and folder.isdigit() and names.decode_label(folder, codes, str(tree.root / name))
                labels[folder] = coded or names.class_name(folder)
            samples.append(tree.sample(name, labels[folder], splits[parts[depth]] or "all"))
    if not samples:
        return None
    notes = left_out(len(paths) - len(samples), "images that are in no class folder")
    inside = [name for name in tree.others if name.count("/") > depth + has_splits]
    for extension, count in collections.Counter(PurePosixPath(name).suffix.lower() for name in inside).items():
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


def read(tree: Tree, source: Source) -> Listing | None:
    listing = class_folders(tree, "folders")
    doubtful = listing and not source.format and not any(names.is_expression(one.label) for one in listing.samples)
    # Folders beside a list of images may be people or batches, and would silently become the classes.
    if doubtful and (lists := table.find(tree, ["path"])):
        raise UserError(
            f"{lists[0]} lists images, but has no column named label; "
            "name it so, or set data.format=folders to take the folders as the classes"
        )
    return listing
