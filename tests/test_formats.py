"""Folders that an earlier release wrote. The archive holds two prepared sets, a stage 1 and half a stage 2."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ALONE, MOBILE, load, metrics, results, run

import fer_jax
from fer_jax.errors import UserError

KEYS = MOBILE | {
    "input__size": 12,
    "input__channels": 1,
    "pretrain__data__path": "people",
    "pretrain__epochs": 1,
    "data__path": "expressions",
}
STAGE_1 = "stage1-drawn-ee52c33421"


@pytest.fixture
def old(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parent / "fixtures/formats-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_model_folder_gives_the_answers_that_it_gave(old):
    model = fer_jax.load_model(old / STAGE_1)
    answer = model.probabilities(np.arange(144, dtype=np.uint8).reshape(1, 12, 12, 1))
    np.testing.assert_allclose(answer[0], [0.99958426, 0.00017608836, 0.0002396401], rtol=1e-3)
    assert model.aligned


def test_a_prepared_set_opens(old):
    assert load(old / "people", 12).read(np.arange(24)).shape == (24, 12, 12, 1)


def test_a_run_resumes_and_finds_its_stage_1(old):
    before = metrics(old / "unfinished")
    with pytest.raises(UserError, match=r"loss\.smoothing was 0\.0, and is now 0\.1"):
        run(old / "unfinished", **KEYS, loss__smoothing=0.1)
    run(old / "unfinished", **KEYS)
    assert metrics(old / "unfinished")[:1] == before and len(metrics(old / "unfinished")) == 2
    assert [path.name for path in old.glob("stage1-*")] == [results(old / "unfinished")["stage1"]] == [STAGE_1]


def test_a_branch_that_was_stored_without_the_key_has_no_norms(tmp_path):
    keys = {"model__branch": "full", "model__branch_blocks": "1", "train__epochs": 1, **ALONE}
    done = run(tmp_path / "run", model__branch_norm=False, **keys)
    blueprint = fer_jax.load_model(done).blueprint
    for path, part in ((done / "config.json", "model"), (done / "model/model.json", "architecture")):
        stored = json.loads(path.read_text())
        del stored[part]["branch_norm"]
        path.write_text(json.dumps(stored))
    assert fer_jax.load_model(done).blueprint == blueprint
    with pytest.raises(UserError, match=r"model\.branch_norm was False, and is now True"):
        run(done, **keys)
    run(done, model__branch_norm=False, **keys)


def test_a_newer_format_is_refused(old):
    path = old / STAGE_1 / "model/model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(UserError, match="newer than this release"):
        fer_jax.load_model(old / STAGE_1)
