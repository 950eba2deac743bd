"""Our own recipe for FER2013: fer2013_short, trained six times as long.

    fer-jax train --config=fer2013_fast

So many steps would overfit, and take stronger augmentation and a lower rate.
"""

from ml_collections import ConfigDict

from fer_jax.config import edit, load


def get_config() -> ConfigDict:
    return edit(
        load("fer2013_short"),
        {
            "augment.rotation": 15,
            "augment.scale": 0.18,
            "augment.brightness": 0.3,
            "augment.contrast": 0.3,
            "augment.erase": 0.5,
            "augment.mixup": 0.4,
            "optimizer.rate": 0.02,
            "train.epochs": 150,
        },
    )
