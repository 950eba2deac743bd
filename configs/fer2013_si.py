"""Paper 1's method on the two sets that need no agreement: identities on LFW, then FER2013.

    fer-jax train --config=fer2013_si

The paper used neither, so the schedule is ours. LFW makes a short first stage, after which raw importance is too
small for the paper's strength to mean anything, so it is scaled to mean 1. Stage 2's rate and strength are from the
study in docs/results.md, which started from a downloaded network.
"""

from ml_collections import ConfigDict

from fer_jax.config import base, data_path, edit


def get_config() -> ConfigDict:
    return edit(
        base(),
        {
            "pretrain.data.path": data_path("lfw"),
            "pretrain.epochs": 20,
            "pretrain.batch_size": 64,
            "pretrain.optimizer.rate": 0.02,
            "pretrain.optimizer.warmup": 0.05,
            "data.path": data_path("fer2013"),
            "augment.rotation": 10,
            "augment.shift": 0.05,
            "augment.zoom": 0.1,
            "train.epochs": 20,
            "train.select": "best",
            "optimizer.rate": 0.03,
            "optimizer.warmup": 0.02,
            "importance.form": "mean",
            "importance.strength": 0.001,
        },
    )
