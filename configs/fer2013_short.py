"""The short setting of our own recipe for FER2013: a small network, trained from scratch with Muon.

    fer-jax train --config=fer2013_short

docs/recipe.md gives the reason for each choice, and docs/results.md the figures. fer2013_fast is the long setting.
"""

from ml_collections import ConfigDict

from fer_jax.config import base, data_path, edit


def get_config() -> ConfigDict:
    return edit(
        base(),
        {
            "data.path": data_path("fer2013"),
            "input.size": 48,
            "input.crop": 40,
            "input.channels": 1,
            "input.std": (0.25,),
            "input.views": "scales",
            "model.backbone": "fast",
            "model.neck": "max",
            "augment.rotation": 12,
            "augment.zoom": 0.05,
            "augment.scale": 0.12,
            "augment.brightness": 0.2,
            "augment.contrast": 0.2,
            "loss.smoothing": 0.1,
            "optimizer.name": "muon",
            "optimizer.rate": 0.04,
            "optimizer.momentum": 0.85,
            "optimizer.weight_decay": 0,
            "optimizer.schedule": "linear",
            "train.epochs": 26,
            "train.batch_size": 256,
        },
    )
