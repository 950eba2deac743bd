"""The papers' scripts: the commands that they give for every set, and whole runs on tiny ones."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from helpers import ckplus, class_folders, write

from fer_jax import config as configs
from fer_jax.cli import arguments
from fer_jax.models import Architecture, Blueprint, Preprocessing, tensors, torch_names
from fer_jax.training.settings import Settings

LAUNCH = Path(__file__).parent.parent / "launch"
SETS = ("ckplus", "fer2013", "jaffe", "mmew", "oulu", "raf")
# Writes its arguments down, and numbers the run folders.
RECORDER = """#!/bin/sh
IFS='|'
echo "$*" >>commands
[ "$1" != train ] || echo "Report: runs/$(wc -l <commands)/report.html"
"""


def launch(folder, paper, *words, status=0, first_on_path=Path(sys.executable).parent):
    environment = {"PATH": f"{first_on_path}:{os.environ['PATH']}", "FER_JAX_DATA": "my data"}
    done = subprocess.run(
        [LAUNCH / f"{paper}.sh", *words],
        cwd=folder,
        env=os.environ | environment | {"JAX_NUM_CPU_DEVICES": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stderr
    return done


def recorded(folder, paper, *words, sets=SETS):
    for name in sets:
        (folder / "my data" / name).mkdir(parents=True)
    write(folder / "bin/fer-jax", RECORDER).chmod(0o755)
    done = launch(folder, paper, *words, first_on_path=folder / "bin")
    return [arguments.parse(line.split("|")) for line in (folder / "commands").read_text().splitlines()], done


@pytest.mark.parametrize(
    ("paper", "runs", "tables"),
    [
        ("paper1_importance", 8, 6),
        ("paper2_focal", 36, 9),
        ("paper3_graph", 12, 4),
        ("paper4_branch", 40, 16),
        ("paper5_involution", 30, 6),
    ],
)
def test_every_row_is_valid_and_no_run_is_trained_under_two_names(tmp_path, paper, runs, tables):
    commands, _ = recorded(tmp_path, paper)
    names = {(each.config, configs.label(each.overrides)): each for each in commands if each.command == "train"}
    points = [configs.override(configs.load(each.config), each.overrides).to_dict() for each in names.values()]
    assert all(map(Settings.of, points))
    assert len(names) == len(set(map(json.dumps, points))) == runs
    assert len([*(tmp_path / "runs/tables").iterdir()]) == tables


def test_a_user_picks_tables_and_sets_keys_but_a_rows_own_keys_win(tmp_path):
    flags = "--config.train.epochs=3", "--config.loss.threshold=0.4"
    commands, done = recorded(tmp_path, "paper2_focal", "threshold", *flags, sets=["jaffe"])
    *rows, table = commands
    assert {(row.config, row.overrides["train.epochs"]) for row in rows} == {("jaffe_focal", "3")}
    assert [row.overrides["loss.threshold"] for row in rows] == ["0.4", "0.5", "0.6", "0.7", "0.9"]
    assert len(table.runs) == 5 and "there is no my data/ckplus" in done.stderr


def test_a_script_fails_if_it_can_make_nothing_or_a_run_fails(tmp_path):
    assert "none of this paper's sets" in launch(tmp_path, "paper3_graph", status=1).stderr
    assert "jaffe is none of these" in launch(tmp_path, "paper3_graph", "jaffe", status=2).stderr
    assert "need other sets" in launch(tmp_path, "paper1_importance", "oulu", "strength", status=1).stderr
    assert "my data/ckplus" in launch(tmp_path, "paper3_graph", "ckplus", status=1).stderr
    assert not (tmp_path / "runs/tables").exists()


def random_weights(path, backbone):
    variables = Blueprint(Architecture(backbone), Preprocessing(75), ("a", "b")).initialize(jax.random.key(0))
    leaves = tensors.flatten({**variables["params"]["backbone"]})
    leaves |= tensors.flatten({**variables["batch_stats"].get("backbone", {})})
    path.parent.mkdir(exist_ok=True)
    as_torch = {
        torch_names.torch_name(backbone, name): np.ascontiguousarray(
            leaf.transpose(3, 2, 0, 1) if leaf.ndim == 4 else leaf
        )
        for name, leaf in jax.device_get(leaves).items()
    }
    safetensors.numpy.save_file(as_torch, path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("paper", "words", "rows"),
    [
        (
            "paper1_importance",
            "model.backbone=mobilefacenet_tiny input.size=24 data.folds=2 pretrain.data.path=drawn:identities:3",
            {"accuracy-ckplus": 2, "accuracy-oulu": 2, "accuracy-raf": 2, "strength-raf": 6},
        ),
        (
            "paper2_focal",
            "fer2013 model.weights= input.size=32",
            {"losses-fer2013": 4, "threshold-fer2013": 5, "backbones-fer2013": 7},
        ),
        ("paper3_graph", "ckplus", {"graph-ckplus": 2, "networks-ckplus": 5}),
        (
            "paper4_branch",
            "fer2013 input.size=75 input.crop=0",
            {"ablation-fer2013": 6, "resnet50-fer2013": 2, "inception_v3-fer2013": 2, "vgg16-fer2013": 2},
        ),
        ("paper5_involution", "fer2013 model.backbone=vgg11_bn", {"accuracy-fer2013": 2, "ablation-fer2013": 10}),
    ],
)
def test_a_script_makes_its_tables_from_tiny_sets(tmp_path, paper, words, rows):
    data = tmp_path / "my data"
    ckplus(data / "ckplus", subjects=5, codes=(1, 5))
    class_folders(data / "oulu")
    for name in ("fer2013", "raf"):
        class_folders(data / name / "train", count=10)
        class_folders(data / name / "test", count=2, first=20)
    if paper == "paper2_focal":
        for backbone in ("resnet50", "inception_v3", "mobilenet", "xception", "squeezenet", "shufflenet"):
            random_weights(data / f"weights/{backbone}.safetensors", backbone)
    words += " data.faces=crops train.epochs=1 train.steps_per_epoch=1 train.batch_size=2 optimizer.rate=1e-6"
    words += " pretrain.epochs=1 pretrain.batch_size=2 pretrain.optimizer.rate=0.0001" * (paper == "paper1_importance")
    launch(tmp_path, paper, *(f"--config.{word}" if "=" in word else word for word in words.split()))

    tables = {path.stem.removeprefix(f"{paper}-"): path.read_text() for path in (tmp_path / "runs/tables").iterdir()}
    # A row has its count of runs, and then its accuracies.
    assert {name: len(re.findall(r"  1 +(?:- +)?\d+\.\d\d\b", tables[name])) for name in rows} == rows
    if paper == "paper1_importance":
        assert all("on 30 images" in tables[f"transfer-{arm}"] for arm in ("plain", "penalty"))
