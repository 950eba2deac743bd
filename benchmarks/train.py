"""Training speed: `fer-jax train` under default settings, and PyTorch's best bare step, in turn on one device."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fer_jax import config as configs


class Work(NamedTuple):
    config: str
    overrides: dict[str, Any]
    cpu_steps: int


_BRIEF_STAGE_1 = {"pretrain.data.path": "drawn:identities:3", "pretrain.epochs": 1, "pretrain.batch_size": 32}
_PLAIN_VGG = {"model.cbam": False, "model.norm": "batch", "model.dense": False, "model.dropout": 0.0}
WORK = {
    "mobilefacenet": Work("raf_si", _BRIEF_STAGE_1, 32),
    "vgg19": Work("fer2013_involution", _PLAIN_VGG, 8),
    "fast": Work("fer2013_fast", {"input.views": "center"}, 16),
    "stage1": Work("raf_si", {"pretrain.data.path": "drawn:identities:2000", "pretrain.epochs": 4}, 0),
    "focal": Work("fer2013_focal", {"model.weights": "", "optimizer.schedule": "constant"}, 4),
    "graph": Work("fer2013_graph", {}, 12),
    "branch": Work("fer2013_branch", {}, 4),
    "involution": Work("fer2013_involution", {}, 4),
}


def run(command: Sequence[object], **environment: str) -> tuple[str, float]:
    """A command's output, and its peak host memory in GB."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0), errors.seek(0)
        if status:
            sys.exit(errors.read())
        return output.read(), usage.ru_maxrss * 1024 / 1e9


def rates(folder: Path) -> list[float]:
    """Each epoch's images per second, as the run logged them."""
    return [json.loads(line)["images_per_second"] for line in (folder / "metrics.jsonl").read_text().splitlines()]


def train_command(config: str, overrides: dict[str, Any], workdir: Path, python: str = sys.executable) -> list[object]:
    flags = [f"--config.{key}={value}" for key, value in overrides.items()]
    return [python, "-m", "fer_jax", "train", f"--config={config}", f"--workdir={workdir}", *flags]


def ours(name: str, on_cpu: bool, python: str) -> dict[str, float]:
    work, steps = WORK[name], WORK[name].cpu_steps * (1 if on_cpu else 16)
    overrides = {
        "data.path": "drawn:expressions:3",
        "train.devices": 1,
        "train.epochs": 4,
        "train.steps_per_epoch": steps,
    }
    overrides |= work.overrides
    if name == "stage1":
        overrides |= {"train.epochs": 1, "train.steps_per_epoch": 1}
    with tempfile.TemporaryDirectory() as scratch:
        workdir = Path(scratch) / "run"
        _, memory = run(train_command(work.config, overrides, workdir, python), FER_JAX_CACHE=scratch)
        workdir = next(Path(scratch).glob("stage1-*")) if name == "stage1" else workdir
        first, *others = rates(workdir)
        config = json.loads((workdir / "config.json").read_text())
        line = json.loads((workdir / "metrics.jsonl").read_text().splitlines()[0])
    images, memory = line["step"] * config["train"]["batch_size"], line.get("peak_device_gb", memory)
    rate = statistics.median(others)
    return {"rate": rate, "compile": images / first - images / rate, "memory": memory}


def theirs(name: str, on_cpu: bool, mode: str, precision: str) -> dict[str, float]:
    config = configs.edit(configs.load(WORK[name].config), WORK[name].overrides)
    side, batch_size = (
        config.input.crop or config.input.size,
        (config.pretrain if name == "stage1" else config.train).batch_size,
    )
    command = [
        sys.executable,
        "-m",
        "benchmarks.torch_train",
        name,
        "--shape",
        batch_size,
        config.input.channels,
        side,
        side,
    ]
    command += ["--steps", max(WORK[name].cpu_steps // 8, 1) if on_cpu else 30, "--optimizer", config.optimizer.name]
    output, memory = run([*command, "--mode", mode, "--precision", precision])
    return {"memory": memory} | json.loads(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", metavar="WORK", default=["mobilefacenet", "vgg19"], help=", ".join(WORK))
    parser.add_argument("--modes", nargs="*", choices=("eager", "compiled"), default=["eager", "compiled"])
    parser.add_argument("--precisions", nargs="+", choices=("float32", "bfloat16"), default=["float32", "bfloat16"])
    parser.add_argument("--pythons", nargs="+", default=[sys.executable], help="interpreters whose fer_jax to time")
    options = parser.parse_args()

    probe = "import jax; print(jax.__version__, jax.devices()[0].device_kind)"
    versions = {python: run([python, "-c", probe])[0].strip() for python in options.pythons}
    on_cpu = all(version.endswith("cpu") for version in versions.values())
    memory = f"peak {'host' if on_cpu else 'device'} memory, GB"
    print(f"| work | trainer | images/s | fer_jax is | compile, s | {memory} |\n|---|---|---|---|---|---|")
    for name in options.work:
        mine = {f"fer_jax, JAX {version}": ours(name, on_cpu, python) for python, version in versions.items()}
        peers = {
            f"PyTorch {mode}, {precision}": theirs(name, on_cpu, mode, precision)
            for mode in options.modes
            for precision in options.precisions
        }
        for trainer, row in (mine | peers).items():
            ratios = " / ".join(f"{own['rate'] / row['rate']:.2f}x" for own in mine.values() if trainer in peers)
            print(
                f"| {name} | {trainer} | {row['rate']:.0f} | {ratios} | {row['compile']:.0f} | {row['memory']:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
