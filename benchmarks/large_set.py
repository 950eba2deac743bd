"""Streaming: its rate beside a resident set's, its memory at LFW's size and at ten times that, and the loader alone."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.train import rates, run, train_command
from fer_jax.data.batches import Feed, Order
from fer_jax.data.prepare import Job
from fer_jax.data.source import Source
from fer_jax.framing import Framing
from fer_jax.training import devices

# Ten images a person, so LFW's size and ten times that.
_PEOPLE = (1323, 13233)


def loader_rate(path: str) -> float:
    """Images per second of processor time, over all the loader's threads."""
    faces = Job(Source(path), Framing()).load()
    order = Order(np.arange(len(faces)), 256, len(faces) // 256, seed=0)
    feed = Feed(faces, order, devices.mesh(devices.visible(1)), capacity=2, stream=True)
    runs = [range(step, step + 2) for step in range(0, order.steps_per_epoch - 1, 2)]
    next(feed.chunks(runs))
    started = time.process_time()
    count = sum(images.block_until_ready().shape[0] * 256 for images, _ in feed.chunks(runs))
    return count / (time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default="mobilefacenet")
    parser.add_argument("--steps", type=int, default=64, help="in each of four epochs")
    options = parser.parse_args()
    settings = {"pretrain.epochs": 0, "importance.strength": 0, "model.backbone": options.backbone, "train.epochs": 4}
    print("| images | input | images/s | peak host memory, GB |\n|---|---|---|---|")
    for people, stream in ((_PEOPLE[0], "always"), (_PEOPLE[1], "always"), (_PEOPLE[1], "never")):
        path = f"drawn:identities:{people}"
        count = len(Job(Source(path), Framing()).load())
        overrides = {"data.path": path, "data.test": 0, "train.steps_per_epoch": options.steps, "train.stream": stream}
        with tempfile.TemporaryDirectory() as scratch:
            _, memory = run(train_command("raf_si", settings | overrides, Path(scratch)))
            rate = statistics.median(rates(Path(scratch))[1:])
        print(
            f"| {count:,} | {'streamed' if stream == 'always' else 'resident'} | {rate:.0f} | {memory:.1f} |",
            flush=True,
        )
    print(f"The loader alone: {loader_rate(path):,.0f} images/s per core")


if __name__ == "__main__":
    main()
