import functools
import re

import jax
import numpy as np
import pytest
from helpers import write
from quick_random import KEY

from fer_jax import config as configs
from fer_jax.errors import UserError
from fer_jax.models import BACKBONES, Architecture, Blueprint, Preprocessing
from fer_jax.training.objective import Objective
from fer_jax.training.settings import Settings, first_stage_config
from fer_jax.training.step import Controls, Recipe

# test_cli.py trains the demo whole.
SHIPPED = sorted({path.stem for path in configs.SHIPPED.glob("*.py")} - {"demo"})
CLASSES = ("anger", "fear", "happiness")
# Compiles in half the time. It also rounds a value that XLA works out twice in two ways, which a step must survive.
unoptimised = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
initialize = unoptimised(Blueprint.initialize, static_argnums=0)
view_outputs = unoptimised(Blueprint.view_outputs, static_argnums=0)


def rates_by_epoch(settings):
    return settings.schedule.rates(np.arange(settings.training.epochs), settings.training.epochs)


def test_raf_si_has_the_papers_hyperparameters():
    config = configs.load("raf_si").to_dict()
    first, second = Settings.of(first_stage_config(config)), Settings.of(config)
    np.testing.assert_allclose(rates_by_epoch(first), np.repeat([0.1, 0.01, 1e-3, 1e-4], [40, 10, 10, 10]))
    np.testing.assert_allclose(rates_by_epoch(second), np.repeat([0.01, 1e-3, 1e-4, 1e-5, 1e-6], 5))
    assert [(s.training.batch_size, s.objective.name) for s in (first, second)] == [
        (256, "arcface"),
        (32, "cross_entropy"),
    ]
    for stage in (first, second):
        assert (stage.optimizer.name, stage.optimizer.momentum, stage.optimizer.weight_decay) == ("sgd", 0.9, 5e-4)
        assert (stage.architecture.backbone, stage.architecture.embedding, stage.preprocessing.side) == (
            "mobilefacenet",
            512,
            112,
        )
        assert [key for key, value in vars(stage.augmentation).items() if value] == ["flip"]
    assert (second.penalty.strength, second.penalty.form, second.training.select) == (0.01, "raw", "last")
    assert second.protocol.validation == 0


@pytest.mark.parametrize(("name", "start", "every"), [("fer2013_involution", 80, 5), ("ckplus_involution", 20, 2)])
def test_paper_5_schedules(name, start, every):
    rates = rates_by_epoch(Settings.of(configs.load(name).to_dict()))
    np.testing.assert_allclose(
        rates, [0.01 * 0.9 ** (max(e - start, 0) // every) for e in range(len(rates))], rtol=1e-6
    )


@functools.cache
def check_a_step(recipe):
    """Cached, since many configs differ only in their data."""
    size, variables = recipe.blueprint.preprocessing.size, initialize(recipe.blueprint, KEY)
    images = np.random.default_rng(0).integers(0, 256, (2, size, size, 1), np.uint8)
    state = unoptimised(recipe.step)(recipe.start(variables), images, np.arange(2), Controls(KEY, 1e-3, 0.5))
    assert np.isfinite(state.totals.loss)
    for part in variables["params"]:
        after, before = (
            jax.device_get(jax.tree.leaves(params[part])) for params in (state.params, variables["params"])
        )
        assert all(np.isfinite(leaf).all() for leaf in after)
        assert any((a != b).any() for a, b in zip(after, before, strict=True))

    # An image's output does not depend on the rest of its batch.
    trained = {"params": state.params, "batch_stats": state.batch_stats}
    mixed, doubled = (view_outputs(recipe.blueprint, trained, batch) for batch in (images, images[[0, 0]]))
    np.testing.assert_allclose(mixed[:, 0], doubled[:, 0], rtol=1e-5, atol=1e-7)


def shallower(backbone, monkeypatch):
    """The deepest networks take a minute each to compile. These have every kind of their units, and fewer repeats."""
    if backbone not in ("resnet50", "mobilefacenet"):
        return {"vgg19_bn": "vgg11_bn"}.get(backbone, backbone)
    stages = {name: stage for name, stage in BACKBONES[backbone]().items() if not re.search("[2-9]_1|_[2-9]", name)}
    monkeypatch.setitem(BACKBONES, f"short_{backbone}", stages.copy)
    return f"short_{backbone}"


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", SHIPPED)
def test_every_config_takes_a_step(name, whole, monkeypatch):
    config = configs.load(name).to_dict()
    if not whole:
        config["model"]["backbone"] = shallower(config["model"]["backbone"], monkeypatch)
    for stage in map(Settings.of, filter(None, [config, first_stage_config(config)])):
        blueprint = Blueprint(stage.architecture, stage.preprocessing, CLASSES)
        check_a_step(Recipe(blueprint, stage.augmentation, stage.objective, stage.optimizer))


@pytest.mark.parametrize(("number", "backbone"), list(enumerate(BACKBONES)))
def test_every_backbone_traces_with_a_loss_and_importance(number, backbone):
    loss = ("cross_entropy", "sigmoid", "arcface", "focal", "gated_focal")[number % 5]
    blueprint = Blueprint(
        Architecture(backbone, head="cosine" if loss == "arcface" else "linear"), Preprocessing(80), CLASSES
    )
    recipe = Recipe(
        blueprint, objective=Objective(loss), precision=("float32", "bfloat16")[number % 2], tracks_importance=True
    )
    state = jax.eval_shape(lambda: recipe.start(blueprint.initialize(KEY)))
    controls = Controls(KEY, 0.1, 0.0, 0.1, state.params, state.opt_state.path_integral)
    after = jax.eval_shape(recipe.step, state, np.zeros((2, 80, 80, 3), np.uint8), np.arange(2), controls)
    assert jax.tree.map(lambda a: (a.shape, a.dtype), after) == jax.tree.map(lambda a: (a.shape, a.dtype), state)
    assert after.opt_state.path_integral["backbone"].keys() == state.params["backbone"].keys()


def test_the_stages_share_no_setting_by_accident():
    config = configs.override(configs.base(), {"optimizer.rate": "0.5", "augment.flip": "false"})
    assert (config.pretrain.optimizer.rate, config.pretrain.augment.flip, config.loss.name) == (
        0.01,
        True,
        "cross_entropy",
    )


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("importance.strenght", "1", r"Did you mean importance\.strength\?"),
        ("epochs", "1", r"Did you mean train\.epochs\?"),
        ("train.epochs", "2.5", "takes a whole number"),
        ("train.epochs", "0", "at least 1"),
        ("importance.strength", "1e999", "at least 0"),
        ("augment.flip", "maybe", "True or False"),
        ("model.backbone", "vgg", "choose from fast, mobilefacenet"),
        ("input.mean", "a,b", "takes a list"),
        ("input.std", "inf", "must be finite"),
        ("loss.alpha", "1,-1", "at least 0"),
    ],
)
def test_bad_overrides(key, text, message):
    with pytest.raises(UserError, match=message):
        Settings.of(configs.override(configs.base(), {key: text}).to_dict())


def test_lists_and_numbers_on_the_command_line():
    texts = {
        "data.classes": "angry,1",
        "input.mean": "(0, 0.5, 1)",
        "model.branch_blocks": "[1,2]",
        "optimizer.rate": "1",
    }
    config = configs.override(configs.base(), texts)
    assert (config.data.classes, config.input.mean, config.model.branch_blocks) == (("angry", "1"), (0, 0.5, 1), (1, 2))


def test_a_config_file_is_locked_too(tmp_path):
    text = "from fer_jax.config import base\ndef get_config():\n    base().train.epoch = 3\n"
    with pytest.raises(UserError, match=r'(?s)mine\.py.*Did you mean "epochs"'):
        configs.load(str(write(tmp_path / "mine.py", text)))
    with pytest.raises(UserError, match="Did you mean raf_si"):
        configs.load("configs/rafsi.py")


def test_paths_default_to_the_data_folder(monkeypatch):
    monkeypatch.setenv("FER_JAX_DATA", "/sets")
    assert configs.load("raf_si").pretrain.data.path == "/sets/casia"
    monkeypatch.delenv("FER_JAX_DATA")
    assert configs.load("raf_si").data.path == "data/raf"
