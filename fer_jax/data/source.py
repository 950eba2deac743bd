"""Which set to read, and which part of it."""

import dataclasses

from fer_jax.errors import require_one_of, require_range
from fer_jax.faces import DETECTORS


@dataclasses.dataclass(frozen=True)
class Source:
    """The `data.*` keys that decide which images there are, which docs/datasets.md describes."""

    path: str = ""
    format: str = ""
    classes: tuple[str, ...] = ()
    skip_unreadable: bool = False
    faces: str = "auto"
    detector: str = "yunet"
    detector_path: str = ""
    align: bool = True
    frames: int = 3
    oulu_camera: str = "VL"
    oulu_lighting: str = "Strong"
    raf_images: str = "auto"
    ferplus_votes: str = "fer2013new.csv"
    ferplus_rule: str = "majority"
    ferplus_pixels: str = ""

    def __post_init__(self) -> None:
        require_one_of("data.faces", self.faces, ("auto", "crops", "photos"))
        require_one_of("data.detector", self.detector, DETECTORS)
        require_range("data.frames", self.frames, 1)
        require_one_of("data.oulu_camera", self.oulu_camera, ("VL", "NI"))
        require_one_of("data.oulu_lighting", self.oulu_lighting, ("Strong", "Weak", "Dark"))
        require_one_of("data.raf_images", self.raf_images, ("auto", "aligned", "original"))
        require_one_of("data.ferplus_votes", self.ferplus_votes, ("fer2013new.csv", "label.csv"))
        require_one_of("data.ferplus_rule", self.ferplus_rule, ("majority", "argmax", "distribution"))
