"""Fitting a finished model's probabilities to validation labels."""

import dataclasses

import numpy as np

from fer_jax.models import Blueprint
from fer_jax.reports.metrics import Scores


def calibrate(blueprint: Blueprint, scores: Scores, by_class: bool = False) -> Blueprint:
    """Sets the temperature, and `by_class` the offsets, that make the labels likeliest. `scores` are uncalibrated."""
    from scipy import optimize, special

    logits = np.log(scores.probabilities.astype(float).clip(1e-38))
    truth = np.eye(logits.shape[1])[scores.labels]
    # Absence from a small split is no evidence against a class.
    free = truth.any(0) & by_class

    def surprise(values: np.ndarray) -> tuple[float, np.ndarray]:
        sharpness, offsets = values[0], values[1:]
        logs = special.log_softmax(logits * sharpness + offsets, axis=1)
        errors = np.exp(logs) - truth
        # A standard normal prior keeps a rare class's offset small.
        return offsets @ offsets / 2 - (logs * truth).sum(), np.r_[(errors * logits).sum(), errors.sum(0) + offsets]

    # The limit on sharpness matters when a small split has no error, and would ask for certainty.
    bounds = [(0.1, 4), *((None, None) if each else (0, 0) for each in free)]
    sharpness, *offsets = optimize.minimize(surprise, np.r_[1, np.zeros(len(free))], jac=True, bounds=bounds).x.tolist()
    rounded = tuple(round(offset, 4) for offset in offsets) if by_class else ()
    return dataclasses.replace(blueprint, temperature=round(1 / sharpness, 4), offsets=rounded)
