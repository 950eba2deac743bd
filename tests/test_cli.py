"""The command line, as real processes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from helpers import class_folders, results, tiny_flags, write
from PIL import Image

ROOT = Path(__file__).parent.parent


def test_the_demo_reaches_90_percent_on_unseen_people(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "fer_jax.main", f"--config={ROOT / 'configs/demo.py'}"],
        cwd=tmp_path,
        env={**os.environ, "JAX_NUM_CPU_DEVICES": "1", "XLA_FLAGS": ""},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.endswith("Report: runs/demo/report.html\n")
    assert "\r" not in done.stderr and "epoch 8/8" in done.stderr
    found = results(tmp_path / "runs/demo")
    assert found["test"]["accuracy"] >= 0.9
    assert found["shares_people"] is False


def test_help_and_import_leave_jax_alone():
    code = "from fer_jax import cli; import sys; cli.arguments._parser().format_help(); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    code = (
        "import os, jax, fer_jax, pkgutil, importlib; before = dict(jax.config.values), dict(os.environ)\n"
        "for m in pkgutil.walk_packages(fer_jax.__path__, 'fer_jax.'):\n"
        "    if '__' not in m.name and 'opencv' not in m.name: importlib.import_module(m.name)\n"
        "assert before[0].items() <= jax.config.values.items() and before[1] == dict(os.environ)\n"
        "assert not jax._src.xla_bridge.backends_are_initialized()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_errors_are_one_message(command, tmp_path):
    assert "Did you mean train.epochs?" in command("train", "--config=demo", "--config.train.epoch=1", status=1).stderr
    assert (
        "RAF-DB is given under agreement" in command("train", "--config=raf_si", status=1, FER_JAX_DATA="none").stderr
    )
    assert not (tmp_path / "runs").exists()


def test_data_and_prepare(command, tmp_path):
    class_folders(tmp_path / "set/train", count=3)
    class_folders(tmp_path / "set/test", ["anger"], count=2, first=2)
    found = json.loads(command("data", "set", "--json", "--sheet=sheet.png").stdout)
    assert (found["format"], found["classes"], found["subjects"]) == ("folders", ["anger", "happiness"], 0)
    assert found["splits"]["test"] == {"count": 2, "classes": {"anger": 2, "happiness": 0}}
    assert found["duplicates"] == {"test": {"train": 1}}
    assert Image.open(tmp_path / "sheet.png").width > 100
    command("prepare", "set", "--output=packed", "--config.input.size=24")
    assert json.loads(command("data", "packed", "--json").stdout) == found
    write(tmp_path / "set/test/anger/bad.png", "x")
    assert "test/anger/bad.png: not an image" in command("data", "set", status=1).stdout


def test_sweep_compare_and_evaluate(command, tmp_path):
    table = command(
        "sweep", *tiny_flags(), "--grid=importance.strength=0,0.01", "--seeds=0,1", "--workdir=runs/s"
    ).stdout
    assert re.search(r"^0\.01 +2 +[\d.]+ \+- [\d.]+", table, re.MULTILINE) and "Best on validation data" in table
    (tmp_path / "runs/s/compare.png").unlink()
    assert command("compare", "runs/s").stdout == table
    assert Image.open(tmp_path / "runs/s/compare.png").width > 100
    grown = command(
        "sweep", *tiny_flags(), "--grid=importance.strength=1e6,0,0.01", "--seeds=0,1", "--workdir=runs/s", status=1
    )
    assert (
        grown.stdout.startswith(table.partition("Plot")[0])
        and "left out: runs/s/importance.strength=1e6" in grown.stdout
    )
    assert "the largest that is safe" in grown.stderr and "2 of the 6 points diverge" in grown.stderr
    point = tmp_path / "runs/s/importance.strength=0,seed=1"
    command("evaluate", "--model", point / "model", "drawn:expressions:5", "--output=scores")
    assert results(tmp_path / "scores")["test"] == results(point)["test"]
