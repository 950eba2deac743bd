"""Noticing whole photos among what would be taken for face crops."""

import contextlib
from collections.abc import Sequence

from fer_jax import faces
from fer_jax.data.listing import Sample
from fer_jax.errors import UserError

_LOOKS = 15
_SMALL = 64
"""No picture of this many pixels across has room for more than a face."""


def require_crops(samples: Sequence[Sample], path: str) -> None:
    """Refuses a set in which most faces span under half of their picture.

    A network would learn from the backgrounds, and then be shown close crops by `predict`. The cascade finds so small
    a face in under 2% of FER2013's and LFW's crops, and in 92% of LFW's photos.
    """
    looked, detect, small = samples[:: -(-len(samples) // _LOOKS) or 1], None, []
    for sample in looked:
        # Unreadable images are reported when the set is packed, and an OpenCV without cascades must not stop it.
        with contextlib.suppress(OSError, ValueError):
            if (side := max((image := sample.load()).size)) > _SMALL:
                detect = detect or faces.detector("haar", aligning=False)
                if 0 < max((face.box[2] for face in detect(image)), default=0) < side / 2:
                    small.append(sample.name)
    if 2 * len(small) > len(looked):
        raise UserError(
            f"{path}: {small[0]} and most others look like whole photos. Set data.faces=photos to cut their faces "
            "out, or data.faces=crops to take them as they are"
        )
