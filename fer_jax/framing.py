"""The form of a stored face, which sets and models must agree on."""

import dataclasses

from fer_jax.errors import require_one_of, require_range


@dataclasses.dataclass(frozen=True)
class Framing:
    """How faces are stored. A grey set keeps one channel whatever `channels` says."""

    size: int = 112
    channels: int = 3
    equalize: bool = False

    def __post_init__(self) -> None:
        require_range("input.size", self.size, 8, 1024)
        require_one_of("input.channels", self.channels, (1, 3))
