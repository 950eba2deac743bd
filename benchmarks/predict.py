"""Prediction with the shipped model: one photo, cropped faces, a video, and a long video against a short one."""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.blocks import milliseconds
from benchmarks.train import run
from fer_jax.cli import process

_COMMAND = (sys.executable, "-m", "fer_jax", "predict")
_FER = """
import sys, time, cv2
from fer.fer import FER
detector, rates = FER(), []
for _ in range(6):
    capture, count, started = cv2.VideoCapture(sys.argv[1]), 0, time.perf_counter()
    while (taken := capture.read())[0]:
        detector.detect_emotions(taken[1])
        count += 1
    rates.append(count / (time.perf_counter() - started))
print(sorted(rates[1:])[2])
"""


def seconds(*arguments: object, times: int = 3) -> float:
    """The median time of a whole command, after a first run has filled the cache."""
    taken = []
    for _ in range(1 + times):
        started = time.perf_counter()
        run([*_COMMAND, *arguments])
        taken.append(time.perf_counter() - started)
    return statistics.median(taken[1:])


def photo(options: argparse.Namespace) -> None:
    for name, flags in {**options.detectors, "the default, which first asks the hub": []}.items():
        print(f"| One photo, whole command, {name} | {seconds(options.faces / 'astronaut.png', *flags):.2f} s |")


def cropped(options: argparse.Namespace) -> None:
    import torch

    import fer_jax
    from benchmarks.torch_networks import fast

    model, faces = fer_jax.load_model(), np.random.default_rng(0).integers(0, 256, (256, 48, 48, 1), np.uint8)
    network = fast(len(model.classes)).eval().to(memory_format=torch.channels_last)

    def theirs(half: bool) -> None:
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=half):
            for part in torch.from_numpy(faces).split(32):
                x = (part.permute(0, 3, 1, 2) / 255 - 0.5) / 0.25
                small = torch.cat([x[..., 4:44, 4:44], torch.nn.functional.interpolate(x, 40, mode="bilinear")])
                logits = torch.cat([network(torch.cat([views, views.flip(3)])) for views in (small, x)])
                logits.float().unflatten(0, (6, -1)).mean(0).softmax(1)

    own, *others = milliseconds(
        lambda: model.probabilities(faces), lambda: theirs(False), lambda: theirs(True), rounds=5
    )
    print(f"| Cropped faces in memory | {1e3 * len(faces) / own:.0f} faces/s |")
    for name, other in zip(("float32", "bfloat16"), others, strict=True):
        print(f"| PyTorch eager, {name} | {1e3 * len(faces) / other:.0f} faces/s; fer_jax is {other / own:.2f}x |")
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(2000):
            Image.fromarray(faces[number % len(faces), ..., 0]).save(f"{scratch}/{number}.png")
        print(
            f"| 2,000 cropped files, whole command | {seconds(scratch, '--cropped', '--format=csv', times=1):.1f} s |"
        )


def video(options: argparse.Namespace) -> None:
    import fer_jax
    from fer_jax.inference.frames import frames
    from fer_jax.inference.inputs import Input
    from fer_jax.inference.pipeline import Pipeline

    clip = Input(str(options.faces / "thanks.mkv"))
    for name in options.detectors:
        model = fer_jax.load_model(detector=name, detector_path=options.yunet if name == "yunet" else "")
        pipeline, rates = Pipeline(model, cropped=False, largest=False), []
        for _ in range(6):
            started = time.perf_counter()
            rates.append(len(list(pipeline.run(frames(clip)))) / (time.perf_counter() - started))
        print(f"| The clip, {name} | {statistics.median(rates[1:]):.0f} frames/s |")
    if options.fer_python:
        rate = float(run([options.fer_python, "-c", _FER, clip.name])[0].split()[-1])
        print(f"| The clip, the `fer` package | {rate:.0f} frames/s |")


def length(options: argparse.Namespace) -> None:
    from fer_jax.inference.video import writing

    pilots = Image.open(options.faces / "pilots.jpg").crop((80, 0, 480, 300))
    scenes = [pilots.crop((0, 0, width, 300)).crop((0, 0, 400, 300)) for width in (20, 150, 280, 400)]
    with tempfile.TemporaryDirectory() as scratch:
        for count in (300, 10_000):
            with writing(path := Path(scratch) / f"{count}.mp4", pilots.size) as add:
                for number in range(count):
                    add(scenes[number // 7 % 4], number / 25)
            command = [*_COMMAND, str(path), "--format=csv", *next(iter(options.detectors.values()))]
            child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            assert child.stdout
            rows = itertools.groupby(itertools.islice(child.stdout, 1, None), lambda line: line.split(",")[1])
            arrivals = np.array([time.perf_counter() for _ in rows])
            memory = os.wait4(child.pid, 0)[2].ru_maxrss / 1e3
            # Rows come a batch at a time, so the clock runs from the end of the first batch.
            first = np.flatnonzero(np.diff(arrivals) > 0.02)[0]
            each = 1e3 * (arrivals[-1] - arrivals[first]) / (len(arrivals) - 1 - first)
            print(f"| {len(arrivals):,} frames with 0 to 3 faces | {each:.1f} ms a frame, {memory:.0f} MB |")


def main() -> None:
    parts = {part.__name__: part for part in (photo, length, video, cropped)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path, help="the folder of astronaut.png, pilots.jpg and thanks.mkv")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--yunet", required=True, help="YuNet's ONNX file")
    parser.add_argument("--fer-python", help="an interpreter that has the fer package")
    options = parser.parse_args()
    process.restart_with_allocator_settings()
    process.tune_jax()
    options.detectors = {"yunet": [f"--detector-path={options.yunet}"], "haar": ["--detector=haar"]}
    print("| what | figure |\n|---|---|")
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
