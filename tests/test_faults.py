"""Kills, signals, full disks and little memory, against real processes."""

import os
import random
import resource
import signal
import struct
import subprocess
import sys
import time

import pytest
from helpers import ALONE, assert_same, class_folders, metrics, results, tiny_flags, weights, write
from PIL import Image

LONG = tiny_flags(train__epochs=8, train__steps_per_epoch=30, train__checkpoint_seconds=0.2)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("faults")


def start(folder, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "fer_jax", *arguments],
        cwd=folder,
        env={**os.environ, "JAX_NUM_CPU_DEVICES": "1", **environment},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def ended(process, status=0):
    with process:
        said = process.stderr.read()
    assert process.returncode == status and "Traceback" not in said and "Warning" not in said, said
    return said


def until(process, words):
    next(line for line in process.stderr if words in line)
    return process


def untimed(run):
    return [line | {"images_per_second": 0} for line in metrics(run)]


@pytest.fixture(scope="module")
def whole(home):
    ended(start(home, "train", *LONG, "--workdir=whole"))
    return home / "whole"


def test_each_way_of_stopping_ends_in_the_same_run(home, whole):
    def again(epoch):
        return until(start(home, "train", *LONG, "--workdir=stopped"), f"stopped: epoch {epoch}/8")

    for epoch, number in ((1, signal.SIGTERM), (3, signal.SIGINT)):
        (process := again(epoch)).send_signal(number)
        assert "saved after step" in ended(process, 130)

    # A cap on file size fails writes as a full disk does, and needs no privilege.
    resource.prlimit((process := again(5)).pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
    assert "checkpoints: cannot save step" in (said := ended(process, 1)) and "File too large" in said

    (process := again(7)).kill()
    ended(process, -9)
    write(home / "stopped/.0123abcd.model/weights.safetensors", "half")
    assert "resuming after step" in ended(start(home, "train", *LONG, "--workdir=stopped"))
    assert_same(weights(home / "stopped"), weights(whole))
    assert untimed(home / "stopped") == untimed(whole)
    assert {path.name for path in (home / "stopped").iterdir()} == {path.name for path in whole.iterdir()}


@pytest.mark.slow
def test_a_second_run_on_a_workdir_is_refused(home, whole):
    first = until(start(home, "train", *LONG, "--workdir=shared"), "shared: epoch 1/8")
    first.send_signal(signal.SIGSTOP)
    try:
        assert "another process is running in shared" in ended(start(home, "train", *LONG, "--workdir=shared"), 1)
    finally:
        first.send_signal(signal.SIGCONT)
    ended(first)
    assert_same(weights(home / "shared"), weights(whole))


@pytest.mark.slow
def test_two_runs_fill_one_cache_and_a_damaged_entry_is_replaced(tmp_path):
    cache = {"FER_JAX_CACHE": str(tmp_path / "cache"), "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache/compiled")}
    words = "evaluate", str(class_folders(tmp_path / "set", count=40))
    for process in [start(tmp_path, *words, f"--output={name}", **cache) for name in "ab"]:
        ended(process)
    entries = {path: path.stat().st_size for path in (tmp_path / "cache/compiled").glob("jit_run-*")}
    for path, size in entries.items():
        os.truncate(path, size // 2)
    ended(start(tmp_path, *words, "--output=c", **cache))
    assert entries and all(path.stat().st_size > 0.9 * size for path, size in entries.items())
    assert results(tmp_path / "a") == results(tmp_path / "b") == results(tmp_path / "c")


def test_a_full_disk_leaves_no_half_set_and_names_the_place(tmp_path):
    words = "prepare", "drawn:expressions:5", "--output=packed"
    resource.prlimit((process := start(tmp_path, *words)).pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    assert "error: packed: File too large" in ended(process, 1)
    assert not (tmp_path / "packed").exists()
    ended(start(tmp_path, *words))
    assert [path.name for path in tmp_path.iterdir()] == ["packed"]


def test_too_little_memory_names_the_key(tmp_path):
    process = start(tmp_path, "train", *tiny_flags(train__batch_size=1 << 20, **ALONE))
    resource.prlimit(process.pid, resource.RLIMIT_DATA, (8 << 30, 8 << 30))
    assert "out of memory; lower train.batch_size" in ended(process, 1)


def test_input_past_a_limit_is_refused_in_little_memory_and_time(tmp_path):
    picture = class_folders(tmp_path / "picture", count=1) / "anger/huge.pgm"
    record = struct.pack("<II", 0xCED7230A, (1 << 29) - 1)
    write(tmp_path / "record/train.idx", "0\t0\n")
    for path, beginning in [
        (picture, b"P5 60000 60000 255\n"),
        (tmp_path / "line/faces.csv", b"emotion,pixels\n3," + b"1 " * (1 << 20)),
        (tmp_path / "field/faces.csv", b'emotion,pixels\n3,"' + b"1 1\n" * (1 << 16)),
        (tmp_path / "record/train.rec", record),
    ]:
        # The rest is a hole, which takes no room on the disk.
        os.truncate(write(path, beginning), 4 << 30)
        process = start(tmp_path, "prepare", path.relative_to(tmp_path).parts[0], "--output=packed")
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (30, 30))
        assert path.name in (said := ended(process, 1)) and "limit" in said
        assert not (tmp_path / "packed").exists()


def test_black_images_train(home):
    for number in range(10):
        (folder := home / "black" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (24 + number, 24)).save(folder / f"{number}.png")
    ended(start(home, "train", *tiny_flags(data__path="black", **ALONE), "--workdir=dark"))
    assert results(home / "dark")["test"]["accuracy"] == 0.5


# A kill waits until the process has made or changed a file that matches, and then a seeded while longer.
MOMENTS = [
    *[("stage1-*/metrics.jsonl", 0.3), ("stage1-*/checkpoints/*tmp*", 0.02)] * 2,
    ("stage1-*/model/model.json", 0.05),
    ("stage1-*/results.json", 0.3),
    *[
        ("s/*/fold_*/metrics.jsonl", 0.3),
        ("s/*/fold_*/checkpoints/*tmp*", 0.02),
        ("s/*/fold_*/model/model.json", 0.05),
        ("s/*/fold_*/results.json", 0.1),
    ]
    * 3,
    ("s/*/fold_*/checkpoints/*tmp*", 0.05),
    ("s/*/results.json", 0),
]


def states(folder, pattern):
    try:
        return {(path, path.stat().st_mtime_ns) for path in folder.glob(pattern)}
    except FileNotFoundError:
        return set()


@pytest.mark.slow
def test_twenty_kills_in_a_sweep_of_folds_change_nothing(tmp_path):
    flags = tiny_flags(
        pretrain__epochs=30, train__epochs=6, train__steps_per_epoch=40, train__checkpoint_seconds=0.2, data__folds=2
    )
    words, chance = ("sweep", *flags, "--seeds=0,1,2,3", "--workdir=s"), random.Random(0)
    (killed := tmp_path / "killed").mkdir()
    (calm := tmp_path / "calm").mkdir()
    ended(start(calm, *words))
    assert len(MOMENTS) == 20
    for pattern, longest in MOMENTS:
        before, process = states(killed, pattern), start(killed, *words)
        while process.poll() is None and states(killed, pattern) <= before:
            time.sleep(0.002)
        time.sleep(chance.uniform(0, longest))
        process.kill()
        ended(process, -9)
    ended(start(killed, *words))

    runs = [path.parent.relative_to(calm) for path in calm.rglob("metrics.jsonl")]
    assert len(runs) == 9
    for run in runs:
        for file in (calm / run / "model").glob("*.safetensors"):
            assert_same(weights(killed / run, file.stem), weights(calm / run, file.stem))
        assert untimed(killed / run) == untimed(calm / run) and results(killed / run) == results(calm / run)
    assert not list(killed.rglob("*tmp*")) + list(killed.rglob(".????????.*"))
