"""The gated loss beside cross-entropy and focal loss, on the fast network, with some of FER2013's labels flipped.

The same command again resumes.
"""

import argparse
import csv
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.train import train_command
from fer_jax import files
from fer_jax.cli import compare
from fer_jax.data.readers.fer2013 import CODES


def flip(source: Path, copy: Path, share: float) -> set[str]:
    """Gives a `share` of the training rows another class, each as likely, and names those rows."""
    with source.open(newline="") as file:
        rows = list(csv.DictReader(file))
    chance, training = np.random.default_rng(0), [i for i, row in enumerate(rows) if row["Usage"] == "Training"]
    flipped = chance.choice(training, round(share * len(training)), replace=False)
    for i in flipped:
        rows[i]["emotion"] = str((int(rows[i]["emotion"]) + chance.integers(1, len(CODES))) % len(CODES))
    files.write_csv(copy, [[*rows[0]], *([*row.values()] for row in rows)])
    return {f"row {i}" for i in flipped}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="fer2013.csv")
    parser.add_argument("--workdir", type=Path, default=Path("runs/wrong_labels"))
    parser.add_argument("--share", type=float, default=0.2)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--thresholds", type=float, nargs="+", default=[0.8, 0.5])
    options = parser.parse_args()
    (copy := options.workdir / "data/fer2013.csv").parent.mkdir(parents=True, exist_ok=True)
    flipped = flip(options.table, copy, options.share)

    common = {"data.path": copy, "train.epochs": options.epochs, "loss.smoothing": 0}
    arms: dict[str, dict[str, object]] = {name: {"loss.name": name} for name in ("cross_entropy", "focal")}
    arms |= {f"gated_{c}": {"loss.name": "gated_focal", "loss.threshold": c} for c in options.thresholds}
    for name, overrides in arms.items():
        subprocess.run(
            [*map(str, train_command("fer2013_short", common | overrides, options.workdir / name))], check=True
        )

    compare.show([options.workdir / name for name in arms], None, over_first_run=True)
    for name in list(arms)[2:]:
        with (options.workdir / name / "suspected_labels.csv").open(newline="") as file:
            suspects = {row["image"] for row in csv.DictReader(file)}
        caught = len(suspects & flipped)
        print(f"{name}: {len(suspects):,} suspects, of which {caught:,} are among the {len(flipped):,} flipped")


if __name__ == "__main__":
    main()
