"""The error that the command line shows as one message, without a traceback."""

from collections.abc import Collection, Mapping
from typing import TypeVar

T = TypeVar("T")


class UserError(ValueError):
    """Something wrong with a file, a setting or a request, which the message says how to put right."""


class DivergenceError(UserError):
    """Training that has blown up, or is sure to. The other points of a sweep can still run."""


def require_one_of(key: str, value: object, valid: Collection[object]) -> None:
    """Refuses a setting that is not among the valid ones, and lists those."""
    if value not in valid:
        raise UserError(f"{key} is {value!r}; choose from {', '.join(map(str, valid))}")


def choose(key: str, name: str, table: Mapping[str, T]) -> T:
    """The entry that a setting names."""
    require_one_of(key, name, table)
    return table[name]


def require_range(key: str, value: float, low: float, high: float = float("inf")) -> None:
    """Refuses a number outside [low, high], NaN and infinity included."""
    if not low <= value <= high or value == float("inf"):
        allowed = f"at least {low:g}" if high == float("inf") else f"from {low:g} to {high:g}"
        raise UserError(f"{key} is {value}; it must be {allowed}")
