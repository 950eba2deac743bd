"""The short setting of fer2013_fast.

    fer-jax train --config=fer2013_short

A third of the steps take a higher rate, and are too few to need mixup.
"""

from ml_collections import ConfigDict

from fer_jax.config import edit, load


def get_config() -> ConfigDict:
    return edit(load("fer2013_fast"), {"train.epochs": 26, "optimizer.rate": 0.04, "augment.mixup": 0})
