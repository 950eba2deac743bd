"""The shipped model, fine-tuned on your own faces and classes.

    fer-jax train --config=finetune --config.data.path=my_faces

The rate is a tenth of that from scratch, and the new head learns at the same one.
"""

from ml_collections import ConfigDict

from fer_jax.config import data_path, edit, load


def get_config() -> ConfigDict:
    return edit(
        load("ferplus_fast"),
        {
            "data.path": data_path("my_faces"),
            "data.align": False,
            "pretrain.model": "shipped",
            "optimizer.rate": 0.003,
            "optimizer.adam_share": 1,
            "optimizer.warmup": 0.1,
            "train.epochs": 15,
            "train.batch_size": 32,
            "train.calibrate": False,
            "train.calibrate_classes": False,
        },
    )
