"""What tracking importance, and the penalty, add to a MobileFaceNet step at batch 32."""

import dataclasses
import statistics
import time
from typing import Any

import numpy as np

from fer_jax.cli import process

_STEPS, _ROUNDS = 2, 40


def main() -> None:
    process.restart_with_allocator_settings()
    process.tune_jax()
    import jax

    from fer_jax.models import Architecture, Blueprint, Preprocessing
    from fer_jax.training import devices
    from fer_jax.training.step import Controls, Recipe, several_steps

    mesh = devices.mesh(devices.visible(1))
    blueprint = Blueprint(Architecture(), Preprocessing(), tuple("abcdefg"))
    plain = Recipe(blueprint, precision="float32" if jax.default_backend() == "cpu" else "bfloat16")
    variables = blueprint.initialize(jax.random.key(0))
    chance = np.random.default_rng(0)
    batches = (
        chance.integers(0, 256, (_STEPS, 32, 112, 112, 3), np.uint8),
        chance.integers(0, 7, (_STEPS, 32), np.int32),
    )
    images, labels = map(jax.device_put, batches)
    controls = Controls(jax.random.key(0), np.full(_STEPS, 0.01, np.float32), np.zeros(_STEPS, np.float32))
    anchor = devices.replicate({**variables["params"], "head": None}, mesh)
    variants = {
        "plain": (plain, controls),
        "tracking": (dataclasses.replace(plain, tracks_importance=True), controls),
        "penalty": (plain, controls._replace(strength=0.01, anchor=anchor, importance=jax.tree.map(abs, anchor))),
    }
    states: dict[str, Any] = {
        name: recipe.start(devices.replicate(variables, mesh)) for name, (recipe, _) in variants.items()
    }
    times: dict[str, list[float]] = {name: [] for name in variants}
    # In turn and in changing order, so that a slow spell falls on all alike.
    for _ in range(_ROUNDS + 1):
        for name in chance.permutation(list(variants)):
            (recipe, given), started = variants[name], time.perf_counter()
            dispatch = several_steps(recipe, mesh, False)
            states[name], done = dispatch(states[name], None, images, labels, given, _STEPS)
            done.block_until_ready()
            times[name].append(time.perf_counter() - started)
    print(f"plain step: {1e3 * statistics.median(times['plain'][1:]) / _STEPS:.1f} ms")
    for name in ("tracking", "penalty"):
        low, median, high = np.percentile(np.divide(times[name], times["plain"])[1:] - 1, (25, 50, 75))
        print(f"{name}: {median:+.1%} (quartiles {low:+.1%} to {high:+.1%})")


if __name__ == "__main__":
    main()
