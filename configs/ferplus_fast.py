"""The shipped model: the fast recipe on FER+'s vote shares.

    fer-jax train --config=ferplus_fast

docs/model.md is its card. Scale varies widely in training, since detectors' boxes do.
"""

from ml_collections import ConfigDict

from fer_jax.config import data_path, edit, load


def get_config() -> ConfigDict:
    return edit(
        load("fer2013_short"),
        {
            "data.path": data_path("ferplus"),
            "data.ferplus_rule": "distribution",
            "augment.scale": 0.16,
            "loss.smoothing": 0,
            "optimizer.rate": 0.035,
            "train.epochs": 50,
            "train.calibrate": True,
            "train.calibrate_classes": True,
            "train.store": "float16",
        },
    )
