"""The one name of each expression and each split."""

import functools
import re
import unicodedata
from collections.abc import Callable

from fer_jax.errors import UserError

_SPELLINGS = {
    "anger": ("angry",),
    "contempt": ("contemptuous",),
    "disgust": ("disgusted",),
    "fear": ("fearful", "afraid"),
    "happiness": ("happy",),
    "neutral": ("neutrality",),
    "sadness": ("sad",),
    "surprise": ("surprised",),
}
_EXPRESSIONS = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others)}
_SPLITS = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "valset", "dev", "publictest"), "validation"),
    **dict.fromkeys(("test", "testing", "testset", "privatetest"), "test"),
}
SPLITS = ("train", "validation", "test", "all")


def tidy(name: str) -> str:
    """Names that look the same become the same: macOS splits accents off, and pasted text has odd spaces."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def first_spelling() -> Callable[[str], str]:
    """A function that gives names which differ only in case one spelling. As two, "s01" and "S01" could be split."""
    seen: dict[str, str] = {}

    @functools.cache
    def spell(name: str) -> str:
        name = tidy(name)
        return seen.setdefault(name.casefold(), name)

    return spell


def class_name(label: str) -> str:
    """Gives "anger" for "Angry" or "0 angry". Any other label is kept."""
    label = tidy(label)
    return _EXPRESSIONS.get(re.sub(r"^\d+[\s._-]*", "", label).lower(), label)


def is_expression(label: str) -> bool:
    return class_name(label) in _SPELLINGS


def split_name(text: str) -> str | None:
    return _SPLITS.get(re.sub(r"[\s_-]", "", text).lower())


def required_split(text: str, place: str) -> str:
    if (split := split_name(text)) is None:
        raise UserError(f"{place}: unknown split {text[:40]!r}; expected train, validation or test")
    return split


def decode_label(text: str, codes: dict[int, str], place: str, hint: str = "") -> str:
    """The class for a set's own code, written as "3" or "3.0e+00", or for one of its class names."""
    try:
        name = codes.get(float(text))  # type: ignore[call-overload]
    except ValueError:
        name = class_name(text)
    if name not in codes.values():
        raise UserError(f"{place}: unknown label {text[:40]!r}; expected {min(codes)} to {max(codes)}{hint}")
    return name
