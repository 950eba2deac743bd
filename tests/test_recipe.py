"""The fast recipe's ingredients, and the shipped model."""

import dataclasses
import re
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from helpers import (
    ALONE,
    MOBILE,
    assert_same,
    class_folders,
    four_devices,
    in_process,
    interrupted,
    results,
    run,
    weights,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from scipy.special import log_softmax, softmax

import fer_jax
from fer_jax import losses
from fer_jax.data.augment import Augmentation
from fer_jax.errors import UserError
from fer_jax.models import Architecture, Blueprint, Preprocessing, folder
from fer_jax.reports import metrics
from fer_jax.training import devices, norms
from fer_jax.training.calibration import calibrate
from fer_jax.training.muon import muon
from fer_jax.training.objective import Objective
from fer_jax.training.optimizer import Optimizer
from fer_jax.training.step import Controls, Recipe
from fer_jax.training.teacher import Teacher

KEY, CHANCE = jax.random.key(0), np.random.default_rng(0)
IMAGES, LABELS = CHANCE.integers(0, 256, (8, 8, 8, 1), np.uint8), np.arange(8) % 3
BLUEPRINT = Blueprint(Architecture("fast", widths=(4,), neck="max"), Preprocessing(8, channels=1), ("a", "b", "c"))
SMALL = {**ALONE, "optimizer__name": "muon"}


def test_muon_turns_a_kernel_along_the_orthogonalised_gradient():
    params, gradients = ({"k": CHANCE.standard_normal((3, 3, 2, 4)), "b": CHANCE.standard_normal(4)} for _ in range(2))
    optimizer = muon(0.1, 0.9, 0.01)
    updates, _ = jax.jit(optimizer.update)(gradients, optimizer.init(params), params)
    # Newton-Schulz steps act on the singular values alone.
    left, values, right = np.linalg.svd(gradients["k"].reshape(18, 4), full_matrices=False)
    values /= np.linalg.norm(values)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    direction, norm = (left * values @ right).reshape(3, 3, 2, 4), np.linalg.norm(params["k"])
    moved = params["k"] - 0.1 * norm * direction / np.linalg.norm(direction)
    np.testing.assert_allclose(params["k"] + updates["k"], moved * norm / np.linalg.norm(moved), atol=1e-5)
    np.testing.assert_allclose(updates["b"], -0.01 * np.sign(gradients["b"]), rtol=1e-4)


def test_smoothing_and_distillation():
    ours, theirs = CHANCE.standard_normal((2, 8, 3))
    smooth = -((0.9 * np.eye(3)[LABELS] + 0.1 / 3) * log_softmax(ours, 1)).sum(1)
    np.testing.assert_allclose(losses.cross_entropy(ours, LABELS, 0.1), smooth, rtol=1e-5)
    divergence = (softmax(theirs / 3, 1) * (log_softmax(theirs / 3, 1) - log_softmax(ours / 3, 1))).sum(1)
    np.testing.assert_allclose(losses.distillation(ours, theirs, 3), 9 * divergence, atol=1e-5)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40))
def test_full_balance_gives_each_class_the_same_weight_in_all(labels):
    each = Objective(balance=1).class_weights(np.array(labels), 4)[labels]
    np.testing.assert_allclose(np.bincount(labels, each)[np.unique(labels)], len(labels) / len(set(labels)), rtol=1e-5)


def test_erasing_hides_one_rectangle_in_about_the_stated_share():
    face, erase = (np.indices((20, 20)).sum(0) % 2 * 200).astype(np.uint8)[..., None], Augmentation(False, erase=0.5)
    changed = np.array(jax.vmap(lambda key: erase(key, face, 20, 0))(jax.random.split(KEY, 400)))[..., 0] == 100
    assert changed.any((1, 2)).mean() == pytest.approx(0.5, abs=0.07)
    np.testing.assert_array_equal(changed.sum((1, 2)), changed.any(1).sum(1) * changed.any(2).sum(1))


@pytest.mark.parametrize("alpha", [0.2, 1, 4])
def test_mixup_draws_the_smaller_side_of_a_beta(alpha):
    shares = jax.vmap(Augmentation(mixup=alpha).mixup_share)(jax.random.split(KEY, 4000))
    reference = np.random.default_rng(0).beta(alpha, alpha, 40_000)
    assert stats.ks_2samp(np.array(shares), np.minimum(reference, 1 - reference)).statistic < 0.03


@four_devices
def test_the_loss_with_mixup_balance_and_a_teacher_on_one_device_and_on_four():
    mixing, teacher = Augmentation(False, mixup=1), Teacher(BLUEPRINT, (2, 0, 1))
    recipe = Recipe(BLUEPRINT, mixing, Objective(teacher_weight=0.25), Optimizer(), teacher=teacher)
    own, taught = (jax.tree.map(lambda a: 9 * a, BLUEPRINT.initialize(jax.random.key(seed))) for seed in (0, 1))
    weights = np.array([0.5, 1, 2], np.float32)
    state, controls = recipe.start(own), Controls(KEY, 0.1, class_weights=weights, teacher=taught)

    key = jax.random.split(jax.random.fold_in(KEY, 0), 3)[0]
    share = np.array([mixing.mixup_share(jax.random.fold_in(key, i)) for i in range(8)])
    assert 0 < share.min() < share.max() <= 0.5
    mixed = np.einsum("n,nhwc->nhwc", 1 - share, IMAGES) + np.einsum("n,nhwc->nhwc", share, np.roll(IMAGES, -1, 0))
    logits = BLUEPRINT.network.apply(own, mixed / 127.5 - 1, train=True, mutable="batch_stats")[0].logits
    surprise, others = -log_softmax(logits, 1) * weights, np.roll(LABELS, -1)
    hard = (1 - share) * surprise[range(8), LABELS] + share * surprise[range(8), others]
    soft = losses.distillation(logits, BLUEPRINT.output(taught, mixed).logits[:, (2, 0, 1)])
    one = jax.jit(recipe.step)(state, IMAGES, LABELS, controls)
    assert one.totals.loss == pytest.approx(float((0.75 * hard + 0.25 * soft).mean()), rel=1e-4)

    step = jax.pmap(recipe.step, "batch", in_axes=(None, 0, 0, None), out_axes=None)
    four = step(state, IMAGES.reshape(4, 2, 8, 8, 1), LABELS.reshape(4, 2), controls)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), one, four)


def test_the_average_follows_the_weights():
    recipe = Recipe(BLUEPRINT, average=0.2)
    state, step = recipe.start(BLUEPRINT.initialize(KEY)), jax.jit(recipe.step)
    expected = np.array(state.params["head"]["kernel"])
    for share in (0.9, 9 / 11, 0.8, 0.8):
        state = step(state, IMAGES, LABELS, Controls(KEY, 0.5))
        expected += share * (state.params["head"]["kernel"] - expected)
    np.testing.assert_allclose(state.average["params"]["head"]["kernel"], expected, atol=1e-6)


def refreshed(blueprint, variables, images, positions, count):
    faces = SimpleNamespace(read=images.__getitem__, pack=SimpleNamespace(shape=images.shape[1:]))
    return norms.refresh(blueprint, variables, faces, positions, devices.mesh(jax.devices()[:count]), 8, seed=0)


def test_fresh_statistics_are_those_of_the_plain_training_faces():
    variables, images = BLUEPRINT.initialize(KEY), np.concatenate([IMAGES // 4, IMAGES])
    kernel = np.array(variables["params"]["backbone"]["stem"]["conv0"]["kernel"])[:, :, 0]
    maps = [[signal.correlate2d(x, kernel[..., c], "same") for x in IMAGES[..., 0] / 127.5 - 1] for c in range(4)]
    pooled, old = np.reshape(maps, (4, 8, 4, 2, 4, 2)).max((3, 5)).reshape(4, -1), 0.9**50
    found = refreshed(BLUEPRINT, variables, images, np.arange(8, 16), 1)["batch_stats"]["backbone"]["stem"]["norm0"]
    np.testing.assert_allclose(found["mean"], (1 - old) * pooled.mean(1), rtol=1e-4)
    np.testing.assert_allclose(found["var"], (1 - old) * pooled.var(1, ddof=1) + old, rtol=1e-4)


@four_devices
def test_fresh_statistics_do_not_depend_on_the_devices():
    blueprint = dataclasses.replace(BLUEPRINT, preprocessing=Preprocessing(8, 6, channels=1, views="ten"))
    one, four = (refreshed(blueprint, blueprint.initialize(KEY), IMAGES, np.arange(8), count) for count in (1, 4))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4), one, four)


@pytest.mark.parametrize("head", [pytest.param("linear", marks=pytest.mark.slow), "graph"])
def test_refreshing_changes_the_statistics_and_nothing_else(tmp_path, head):
    keys = {**SMALL, "model__head": head}
    plain, fresh = (weights(run(tmp_path / str(on), **keys, train__refresh_norms=on)) for on in (False, True))
    changed = {name for name in plain if not np.array_equal(plain[name], fresh[name])}
    assert changed == {name for name in plain if name.startswith("batch_stats/")} != set()


def calibrated(logits, labels, by_class):
    return calibrate(BLUEPRINT, metrics.Scores(np.arange(len(labels)), np.array(labels), softmax(logits, 1)), by_class)


@pytest.mark.parametrize("offsets", [(), (0.75, -0.5, 0, -0.25)])
def test_calibration_finds_what_made_the_labels(offsets):
    logits = 6 * CHANCE.standard_normal((20_000, 4))
    labels = (logits / 2 + (offsets or 0) + CHANCE.gumbel(size=logits.shape)).argmax(1)
    found = calibrated(logits, labels, bool(offsets))
    assert found.temperature == pytest.approx(2, rel=0.03)
    assert found.offsets == pytest.approx(offsets, abs=0.07)


def test_calibration_on_a_few_right_answers_is_neither_certain_nor_against_an_absent_class():
    found = calibrated(np.eye(3)[[0, 0, 1]], [0, 0, 1], by_class=True)
    assert found.temperature == 0.25 and found.offsets[2] == 0 and max(found.offsets) < 0.2


def test_calibration_error():
    # Two bins: 0.9 against 1/2, and 0.5 against 1.
    assert metrics.calibration_error(np.array([0.9, 0.9, 0.5]), np.array([1, 0, 1])) == pytest.approx((0.8 + 0.5) / 3)


def test_a_run_with_every_ingredient_resumes_exactly_and_its_stored_model_scores_the_same(tmp_path, monkeypatch):
    keys = SMALL | {
        "data__validation": 0.25,
        "augment__mixup": 0.2,
        "loss__balance": 0.5,
        "loss__teacher": "shipped",
        "train__average": 0.9,
        "train__refresh_norms": True,
        "train__calibrate": True,
        "train__calibrate_classes": True,
        "train__store": "float16",
        "train__score_test": False,
    }
    whole = run(tmp_path / "whole", **keys)
    interrupted(monkeypatch, tmp_path / "halves", 1, **keys)
    assert_same(weights(whole), weights(run(tmp_path / "halves", **keys)))
    assert "test" not in results(whole)
    assert weights(whole)["params/backbone/stem/conv0/kernel"].dtype == np.float16
    model = fer_jax.load_model(whole)
    assert model.blueprint.temperature == results(whole)["temperature"] != 1
    plain = dataclasses.replace(model, blueprint=dataclasses.replace(model.blueprint, temperature=1, offsets=()))
    faces = np.zeros((1, 24, 24, 3), np.uint8)
    expected = softmax(np.log(plain.probabilities(faces)) / model.blueprint.temperature + model.blueprint.offsets)
    np.testing.assert_allclose(model.probabilities(faces), expected, atol=1e-5)


def test_a_teacher_must_know_the_classes(tmp_path):
    data = class_folders(tmp_path / "set", ("anger", "neutral"))
    (data / "neutral").rename(data / "bored")
    with pytest.raises(UserError, match="does not know the classes bored"):
        run(tmp_path / "run", **SMALL, data__path=data, loss__teacher="shipped")


def test_the_shipped_model_is_small():
    assert sum(path.stat().st_size for path in folder.locate("shipped").iterdir()) < 6e6


def test_fine_tuning_the_shipped_model_on_new_classes(tmp_path):
    data = class_folders(tmp_path / "set", ("anger", "happiness"), count=10)
    (data / "anger").rename(data / "生气 $x$")
    flags = f"--config.data.path={data}", "--config.train.devices=1", "--config.train.batch_size=8"
    in_process("train", "--config=finetune", *flags, "--config.train.epochs=8", f"--workdir={tmp_path}/run")
    assert results(tmp_path / "run")["classes"] == ["happiness", "生气 $x$"]
    assert results(tmp_path / "run")["test"]["accuracy"] == 1
    name = "params/backbone/group2/conv1/kernel"
    start = fer_jax.load_model().variables["params"]["backbone"]["group2"]["conv1"]["kernel"]
    assert np.corrcoef(weights(tmp_path / "run")[name].ravel(), start.ravel())[0, 1] > 0.9


def test_the_six_views(tmp_path):
    blueprint = dataclasses.replace(BLUEPRINT, preprocessing=Preprocessing(8, 4, 1, views="scales"))
    variables, shrunk = blueprint.initialize(KEY), IMAGES.reshape(8, 4, 2, 4, 2, 1).mean((2, 4))
    views = IMAGES[:, 2:6, 2:6], shrunk, IMAGES[:, 2:6, 5:1:-1], shrunk[:, :, ::-1], IMAGES, IMAGES[:, :, ::-1]
    expected = [jax.jit(blueprint.output)(variables, view).logits for view in views]
    np.testing.assert_allclose(jax.jit(blueprint.view_outputs)(variables, IMAGES), expected, atol=1e-6)
    with pytest.raises(UserError, match="takes any size"):
        run(tmp_path, **ALONE, **MOBILE, input__crop=16, input__views="scales")


def assert_as_on_the_card(row, command, real_data, output, *flags):
    command("evaluate", real_data / "ferplus", "--split=test", "--output", output, *flags, XLA_FLAGS="")
    card = (Path(__file__).parent.parent / "docs/model.md").read_text()
    stated = float(re.search(rf"\| Test, {row} \| ([\d.]+)%", card)[1])
    assert results(output)["test"]["accuracy"] == pytest.approx(stated / 100, abs=1.5 / 3153)


@pytest.mark.slow
def test_the_shipped_model_gives_the_figure_on_its_card(command, real_data, tmp_path):
    assert_as_on_the_card("3,153 images", command, real_data, tmp_path)


def test_the_shipped_models_first_view_gives_the_figure_on_its_card(command, real_data, tmp_path):
    model = fer_jax.load_model()
    one_view = dataclasses.replace(model.blueprint.preprocessing, views="center")
    blueprint = dataclasses.replace(model.blueprint, preprocessing=one_view)
    folder.save(dataclasses.replace(model, blueprint=blueprint), tmp_path / "model")
    assert_as_on_the_card("from the centre crop alone", command, real_data, tmp_path / "scores", "--model=model")
