"""Whole runs of a tiny network, in this process."""

import csv
import json
import shutil

import numpy as np
import pytest
from helpers import (
    ALONE,
    assert_same,
    ckplus,
    class_folders,
    in_process,
    interrupted,
    load,
    metrics,
    results,
    run,
    save_face,
    tiny,
    weights,
    write,
)

import fer_jax
from fer_jax.data.source import Source
from fer_jax.errors import DivergenceError, UserError
from fer_jax.training import folder, verification
from fer_jax.training.evaluate import evaluate
from fer_jax.training.run import Run


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Runs that start here share one stage 1."""
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def finished(home):
    return run(home / "finished")


def snapshot(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def forget_division(place):
    """Makes its model.json one of release 0.2.1, where only the run folder knew the splits."""
    description = json.loads((place / "model/model.json").read_text())
    del description["division"]
    write(place / "model/model.json", json.dumps(description))


def test_the_run_folder(finished):
    names = {"config.json", "metrics.jsonl", "results.json", "predictions.csv", "report.html", "model", "checkpoints"}
    assert names <= {path.name for path in finished.iterdir()}
    assert b"validation_accuracy" in next((finished / "tensorboard").iterdir()).read_bytes()
    assert [line["epoch"] for line in metrics(finished)] == [1, 2]
    assert all(
        line[key] > 0 for line in metrics(finished) for key in ("penalty", "penalty_pull", "decay_pull", "drift")
    )
    found, rows = results(finished), list(csv.DictReader((finished / "predictions.csv").open()))
    test = [row for row in rows if row["split"] == "test"]
    assert (
        len({row["image"] for row in test})
        == len(test)
        == found["test"]["count"]
        == np.sum(found["test"]["confusion"])
        == 14
    )
    assert found["test"]["accuracy"] == np.mean([row["label"] == row["predicted"] for row in test])
    assert sum(float(test[0][name]) for name in found["classes"]) == pytest.approx(1)
    page = (finished / "report.html").read_text()
    assert all(part in page for part in ("Confusion matrix", "Worst mistakes", "Importance by layer", "95% interval"))
    assert page.count("src=") == page.count('src="data:')


def test_importance_covers_the_backbone_alone(finished):
    stage1 = finished.parent / results(finished)["stage1"]
    stored = {
        name.removeprefix("importance/"): v for name, v in weights(stage1, "importance").items() if name[0] == "i"
    }
    assert {f"params/{name}" for name in stored} == {
        name for name in weights(stage1) if name.startswith("params/backbone")
    }
    assert all(value.dtype == np.float32 and value.min() >= 0 for value in stored.values())


def test_stage_1_is_shared_until_its_own_settings_change(finished, home):
    stage1 = home / results(finished)["stage1"]
    before = snapshot(stage1)
    assert results(run(home / "reseeded", seed=1, optimizer__rate=0.01))["stage1"] == stage1.name
    assert snapshot(stage1) == before
    assert Run(tiny(pretrain__seed=1).to_dict(), home / "x").first.folder != stage1
    assert Run(tiny(pretrain__data__path="drawn:identities:7").to_dict(), home / "x").first.folder != stage1
    assert_same(weights(run(home / "named", pretrain__model=stage1, pretrain__data__path="gone")), weights(finished))


def test_strength_0_is_fine_tuning(finished, home):
    shutil.copytree(home / results(finished)["stage1"] / "model", home / "bare")
    (home / "bare/importance.safetensors").unlink()
    plain = run(home / "plain", pretrain__model=home / "bare", importance__strength=0)
    assert "penalty" not in metrics(plain)[0]
    # These are two compiled programs, which may fuse their multiply-adds differently.
    assert_same(weights(run(home / "zero", importance__strength=0)), weights(plain), 1e-5)
    with pytest.raises(UserError, match="has no importance"):
        run(home / "refused", pretrain__model=home / "bare")


@pytest.mark.parametrize(("form", "strengths"), [("mean", (0, 0.01, 0.3)), ("raw", (0, 30)), ("normalized", (0, 0.1))])
def test_drift_falls_as_strength_rises(home, form, strengths):
    runs = [run(home / f"{form}{s}", importance__form=form, importance__strength=s) for s in strengths]
    assert (np.diff([metrics(each)[-1]["drift"] for each in runs]) < 0).all()


def test_a_strength_that_would_diverge_is_refused_with_one_that_works(home):
    with pytest.raises(UserError, match="diverge") as error:
        run(home / "strong", importance__strength=1e6)
    safe = run(home / "strong", importance__strength=str(error.value).split()[-1])
    assert metrics(safe)[-1]["loss"] < 10


def test_changing_test_labels_changes_no_weight(tmp_path):
    for name in "ab":
        for split, first in (("train", 0), ("val", 5), ("test", 10)):
            class_folders(tmp_path / name / split, first=first)
    (tmp_path / "b/test/anger").rename(tmp_path / "b/test/happiness/swapped")
    a, b = (run(tmp_path / f"run_{name}", data__path=tmp_path / name, train__select="best", **ALONE) for name in "ab")
    assert results(a)["test"]["confusion"] != results(b)["test"]["confusion"]
    assert_same(weights(a), weights(b))
    # Ten training images are fewer than a batch, and b's test split has no anger.
    assert results(b)["test"]["by_class"]["anger"]["recall"] is None
    assert results(b)["test"]["mean_class_recall"] == results(b)["test"]["accuracy"]


def test_the_best_validation_epoch_is_the_one_saved(tmp_path):
    best = run(
        tmp_path / "run",
        train__select="best",
        train__epochs=6,
        optimizer__rate=0.3,
        optimizer__schedule="constant",
        **ALONE,
    )
    accuracies = [line["validation_accuracy"] for line in metrics(best)]
    assert (results(best)["epoch"], results(best)["validation"]["accuracy"]) == (
        np.argmax(accuracies) + 1,
        max(accuracies),
    )


@pytest.mark.parametrize("stream", ["never", "always"])
def test_resuming_mid_epoch_is_exact_even_past_a_damaged_checkpoint(home, finished, monkeypatch, stream):
    long = {"train__steps_per_epoch": 40, "train__stream": stream}
    whole, resumed = run(home / "whole", train__steps_per_epoch=40), home / f"resumed_{stream}"
    interrupted(monkeypatch, resumed, 1, **long)
    interrupted(monkeypatch, resumed, 2, **long)
    assert sorted(path.name for path in (resumed / "checkpoints").iterdir()) == ["32", "72"]
    for path in filter(lambda path: path.is_file(), (resumed / "checkpoints/72").rglob("*")):
        write(path, path.read_bytes()[:20])
    assert_same(weights(run(resumed, **long)), weights(whole))
    untimed = [[line | {"images_per_second": 0} for line in metrics(each)] for each in (whole, resumed)]
    assert untimed[0] == untimed[1]


def test_a_used_workdir_is_never_overwritten(finished, tmp_path):
    before = snapshot(finished)
    run(finished)
    with pytest.raises(UserError, match=r"train\.epochs was 2, and is now 3"):
        run(finished, train__epochs=3)
    with pytest.raises(UserError, match="the data has changed"):
        run(finished, data__path="drawn:expressions:6")
    with folder.claim(finished, folder.read_config(finished)), pytest.raises(UserError, match="another process"):
        run(finished)
    assert snapshot(finished) == before
    with pytest.raises(UserError, match="not a run's"):
        run(write(tmp_path / "mine/notes.txt", "x").parent)


def test_a_diverged_first_stage_names_its_own_rate(tmp_path):
    with pytest.raises(DivergenceError, match=r"lower pretrain\.optimizer\.rate"):
        run(tmp_path / "run", pretrain__optimizer__rate=1e30)


def test_a_non_finite_loss_stops_the_run_and_is_not_saved(tmp_path):
    with pytest.raises(UserError, match=r"the loss at step \d+ is not finite"):
        run(tmp_path / "run", optimizer__rate=1e30, train__checkpoint_seconds=0, **ALONE)
    assert not list((tmp_path / "run/checkpoints").iterdir())


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize(
    ("rate", "validation", "what"),
    [(1e39, 0, "a weight by step 1 is"), (1e30, 0, "outputs are"), (1e30, 0.2, "outputs are")],
)
def test_a_run_that_diverges_in_its_last_step_leaves_no_model(tmp_path, rate, validation, what):
    keys = {"optimizer__rate": rate, "data__validation": validation, "train__epochs": 1, "train__steps_per_epoch": 1}
    with pytest.raises(DivergenceError, match=f"{what} not finite"):
        run(tmp_path / "run", data__path=class_folders(tmp_path / "set", count=12), **keys, **ALONE)
    assert not (tmp_path / "run/model").exists()
    assert not any("validation_accuracy" in path.read_text() for path in tmp_path.glob("run/metrics.jsonl"))


def test_bad_requests_are_refused_before_any_stage_trains(tmp_path):
    one_class = class_folders(tmp_path / "one", ["anger"])
    for overrides, message in [
        ({"data__path": tmp_path / "raf"}, "whdeng.*\n.*list_patition_label"),
        ({"pretrain__data__path": tmp_path / "casia"}, r"(?s)train\.rec.*pretrain\.data\.path"),
        ({"data__path": one_class}, "two classes or more"),
        ({"pretrain__optimizer__name": "lion"}, r"pretrain\.optimizer\.name is 'lion'"),
        ({"data__path": tmp_path}, "is inside the set"),
        ({"pretrain__epochs": 0}, "needs a first stage"),
        ({"train__devices": 4, "train__batch_size": 30}, "30, which does not divide among 4 devices; use 28 or 32"),
    ]:
        with pytest.raises(UserError, match=message):
            run(tmp_path / "runs/run", **overrides)
    assert not (tmp_path / "runs").exists()


def test_training_on_lfw_leaves_out_the_people_that_it_scores(tmp_path):
    people, lines = [f"Drawn_{letter}" for letter in "ABCDEFGH"], ["4\t1"]
    for number, person in enumerate(people):
        for take in (1, 2):
            save_face(tmp_path / f"lfw/{person}/{person}_{take:04d}.jpg", number, take=take)
        lines.append(f"{person}\t1\t2" if number % 2 == 0 else f"{people[number - 1]}\t1\t{person}\t1")
    pairs = write(tmp_path / "lfw/pairs.txt", "\n".join(lines))
    stage1 = results(tmp_path / results(run(tmp_path / "run", pretrain__data__path=tmp_path / "lfw"))["stage1"])
    assert (stage1["classes"], stage1["verification"]["pairs"]) == (people[:4], 4)
    elsewhere = Run(tiny(pretrain__pairs=pairs).to_dict(), tmp_path / "other").first
    assert (len(elsewhere.faces.classes), len(elsewhere.verification.same)) == (6, 8)

    keys = {"pretrain__optimizer__rate": 1e17, "pretrain__epochs": 1, "pretrain__batch_size": 8}
    with pytest.raises(DivergenceError, match="outputs are not finite"):
        run(tmp_path / "diverged/run", pretrain__data__path=tmp_path / "lfw", **keys)
    assert not list((tmp_path / "diverged").rglob("model.json"))


def test_each_folds_threshold_comes_from_the_other_folds():
    similarities, same = np.array([0.9, 0.5, 0.3, 0.1, 0.9, 0.5]), np.array([True, False] * 3)
    assert verification.fold_accuracies(similarities, same, np.array([0, 0, 1, 1, 2, 2]))[1] == 0.5
    assert verification.fold_accuracies(similarities[[0, 1, 4, 5]], same[:4], np.array([0, 0, 1, 1])) == [1, 1]


def test_cross_validation_on_a_ckplus_tree(tmp_path, monkeypatch):
    keys = {"data__path": ckplus(tmp_path / "ck", 6), "data__detector": "haar", "data__folds": 3, **ALONE}
    interrupted(monkeypatch, tmp_path / "run", 3, **keys)
    first_fold = snapshot(tmp_path / "run/fold_01")
    pooled = results(run(tmp_path / "run", **keys))
    assert snapshot(tmp_path / "run/fold_01") == first_fold
    folds = json.loads((tmp_path / "run/folds.json").read_text())
    assert [fold["subjects"] for fold in folds.values()] == [["S001", "S004"], ["S002", "S005"], ["S003", "S006"]]
    each = [results(tmp_path / "run" / name)["test"] for name in folds]
    assert (pooled["test"]["count"], pooled["shares_people"]) == (54, False)
    assert pooled["test"]["confusion"] == np.sum([fold["confusion"] for fold in each], 0).tolist()
    assert pooled["test"]["folds"]["spread"] == pytest.approx(np.std([fold["accuracy"] for fold in each], ddof=1))
    copy = shutil.copytree(tmp_path / "run/fold_02/model", tmp_path / "copy")
    forget_division(tmp_path / "run/fold_02")
    for model in (copy, tmp_path / "run/fold_02"):
        in_process("evaluate", "--model", model, tmp_path / "ck", "--output", tmp_path / "again")
        assert results(tmp_path / "again")["test"]["confusion"] == each[1]["confusion"]
    assert results(run(tmp_path / "leaky", **keys | {"data__folds": 0, "data__split": "image"}))["shares_people"]
    assert "share people" in (tmp_path / "leaky/report.html").read_text()


def test_evaluate_repeats_the_runs_score_and_matches_classes_by_name(finished, tmp_path):
    model = fer_jax.load_model(finished)
    assert evaluate(model, Source("drawn:expressions:5"), tmp_path / "same")["test"] == results(finished)["test"]
    for name in ("Surprised", "contempt"):
        save_face(tmp_path / "set" / name / "=1+1.png")
    found = evaluate(model, Source(str(tmp_path / "set")), tmp_path / "other")
    assert (found["left_out"], np.sum(found["all"]["confusion"], 1).tolist()) == ({"contempt": 1}, [0] * 6 + [1])
    (row,) = csv.DictReader((tmp_path / "other/predictions.csv").open())
    direct = model.probabilities(load(tmp_path / "set", 24).read(np.array([0])))[0]
    np.testing.assert_allclose([float(row[name]) for name in model.classes], direct, atol=1e-5)
    with pytest.raises(UserError, match="would be replaced"):
        evaluate(model, Source("drawn:expressions:5"), finished)


def test_evaluate_leaves_out_what_the_run_trained_on(tmp_path):
    trained = run(tmp_path / "run", data__path=class_folders(tmp_path / "set"), **ALONE)

    def scored(faces, *flags):
        in_process("evaluate", "--model", trained / "model", faces, "--output", tmp_path / "scores", *flags)
        return results(tmp_path / "scores")

    own = scored(tmp_path / "set")
    assert "all" not in own and own["test"] == results(trained)["test"]
    whole = scored(tmp_path / "set", "--split=all")["all"]
    assert (whole["count"], whole["without_duplicates"]["count"]) == (10, 2)
    assert scored(class_folders(tmp_path / "other", first=5))["all"]["count"] == 10
    in_run = trained
    shutil.copytree(trained / "model", tmp_path / "app/model")
    trained = write(tmp_path / "app/config.json", "{}").parent
    assert scored(tmp_path / "set") == own
    assert evaluate(fer_jax.load_model(trained), Source(str(tmp_path / "set")), tmp_path / "api")["test"] == own["test"]

    forget_division(trained)
    forget_division(in_run)
    assert scored(tmp_path / "set")["all"]["count"] == 10
    trained = in_run
    assert scored(tmp_path / "set") == own


def test_users_text_stays_text_and_copies_are_scored_apart(tmp_path):
    for split in ("train", "test"):
        for number, name in enumerate(("=cmd()", "<script>$x$ 笑")):
            save_face(tmp_path / "set" / split / name / "copy.png", number)
            save_face(tmp_path / "set" / split / name / "own.png", number, take=len(split))
    done = run(tmp_path / "run", data__path=tmp_path / "set", **ALONE)
    assert (results(done)["test"]["count"], results(done)["test"]["without_duplicates"]["count"]) == (4, 2)
    assert not [
        cell for row in csv.reader((done / "predictions.csv").open(encoding="utf-8")) for cell in row if cell[:1] == "="
    ]
    page = (done / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "&lt;script&gt;$x$ 笑" in page


@pytest.mark.parametrize(
    ("file", "overrides", "advice"),
    [
        ("ann/anger/0.png", {}, "set pretrain.data.format=subject_class"),
        ("ann/0.png", {"pretrain__data__classes": "zoe,max"}, "none of pretrain.data.classes"),
        ("ann/0.png", {"pretrain__data__format": "zip"}, "^pretrain.data.format is"),
        ("ann/0.png", {"pretrain__loss__alpha": "1,2,3"}, "^pretrain.loss.alpha takes"),
        ("ann/broken.png", {}, "with --config.pretrain.data.skip_unreadable=True"),
    ],
)
def test_a_first_stages_errors_name_its_own_keys(tmp_path, file, overrides, advice):
    for person in ("ann", "bob"):
        path = save_face(tmp_path / "set" / file.replace("ann", person))
        if "broken" in file:
            path.write_bytes(b"not a picture")
        if "anger" in file:
            save_face(tmp_path / "set" / person / "fear/0.png")
    with pytest.raises(UserError, match=advice):
        run(tmp_path / "run", pretrain__data__path=tmp_path / "set", **overrides)
