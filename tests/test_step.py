import dataclasses

import jax
import numpy as np
import pytest
from helpers import four_devices
from quick_random import KEY

from fer_jax.data.augment import Augmentation
from fer_jax.models import Architecture, Blueprint, Preprocessing, tensors
from fer_jax.training import devices
from fer_jax.training.objective import Objective
from fer_jax.training.optimizer import Optimizer, Schedule
from fer_jax.training.step import Controls, Recipe, several_steps

CLASSES = ("anger", "fear", "happiness")
IMAGES = np.random.default_rng(0).integers(0, 256, (8, 16, 16, 3), np.uint8)
LABELS = np.arange(8) % 3


def recipe_of(backbone, *settings, **architecture):
    recipe = Recipe(Blueprint(Architecture(backbone, **architecture), Preprocessing(16), CLASSES), *settings)
    return recipe, recipe.start(recipe.blueprint.initialize(KEY))


@four_devices
def test_the_step_runs_under_pmap_as_on_one_device(least_mobile):
    recipe, state = recipe_of(
        least_mobile, Augmentation(rotation=10), Objective(), Optimizer(), "float32", True, dropout=0.3
    )
    one = jax.jit(recipe.step)(state, IMAGES, LABELS, Controls(KEY, 0.1))
    step = jax.pmap(recipe.step, "batch", in_axes=(None, 0, 0, None), out_axes=None)
    four = step(state, IMAGES.reshape(4, 2, 16, 16, 3), LABELS.reshape(4, 2), Controls(KEY, 0.1))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), one, four)
    assert one.totals.loss == pytest.approx(np.log(3), abs=0.1)


def test_bfloat16_computes_in_half_and_keeps_float32_state(least_mobile):
    recipe, state = recipe_of(least_mobile, Augmentation(), Objective(), Optimizer(), "bfloat16", True)
    assert "bf16[8,8,8,16]" in str(jax.make_jaxpr(recipe.step)(state, IMAGES, LABELS, Controls(KEY, 0.1)))
    half, full = (
        jax.jit(each.step)(state, IMAGES, LABELS, Controls(KEY, 0.1))
        for each in (recipe, dataclasses.replace(recipe, precision="float32"))
    )
    assert {leaf.dtype.name for leaf in jax.tree.leaves(half)} == {"float32", "int32"}
    np.testing.assert_allclose(half.params["head"]["kernel"], full.params["head"]["kernel"], atol=0.01)


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")
@pytest.mark.parametrize(
    ("backbone", "optimizer", "head"), [("fast", "muon", "linear"), ("mobilefacenet_least", "sgd", "graph")]
)
def test_a_cuda_graph_changes_no_bit_of_the_state(backbone, optimizer, head, least_mobile, monkeypatch):
    settings = Augmentation(rotation=10, mixup=0.4), Objective(), Optimizer(optimizer), "bfloat16", True
    mesh, chance = devices.mesh(devices.visible(1)), np.random.default_rng(0)
    images, labels = chance.integers(0, 256, (50, 64, 16, 16, 3), np.uint8), chance.integers(0, 3, (50, 64))
    controls, states = Controls(KEY, np.full(50, 0.01), np.zeros(50)), []
    for options in ({}, devices.CUDA_GRAPH):
        monkeypatch.setattr(devices, "CUDA_GRAPH", options | {"xla_gpu_deterministic_ops": True})
        recipe, state = recipe_of(backbone, *settings, head=head)
        plain, graph = (several_steps.__wrapped__(recipe, mesh, captured) for captured in (False, True))
        for dispatch, count in ((plain, 1), (graph, 42), (graph, 7)):
            state, _ = jax.block_until_ready(dispatch(state, None, images, labels, controls, np.int32(count)))
        states.append(state)
    jax.tree.map(np.testing.assert_array_equal, *states)
    assert (states[0].step, states[0].failed) == (50, 0)


def test_paper_3_alternates_and_each_task_leaves_the_others_weights_alone():
    adam = Optimizer("adam", weight_decay=0.1)
    recipe, state = recipe_of("fast", Augmentation(), Objective(), adam, widths=(8,), head="graph")
    step, moved = jax.jit(recipe.step), []
    for _ in range(6):
        before, state = tensors.flatten(state.params["head"]), step(state, IMAGES, LABELS, Controls(KEY, 0.01))
        moved.append(
            {p.split("/")[0] for p, leaf in tensors.flatten(state.params["head"]).items() if (leaf != before[p]).any()}
        )
    assert moved == [{"shared", "recognition"}, {"shared", "recognition"}, {"shared", "recognition", "knowledge"}] * 2
    counts = [
        [int(leaf) for leaf in jax.tree.leaves(s) if leaf.dtype == "int32"]
        for s in (state.opt_state, state.graph_opt_state)
    ]
    assert counts == [[6], [2]]

    before = state
    state = jax.jit(recipe._graph_step)(state, KEY, 0.01)
    jax.tree.map(
        np.testing.assert_array_equal, state.params["head"]["recognition"], before.params["head"]["recognition"]
    )
    assert (state.params["head"]["shared"]["embedding"] != before.params["head"]["shared"]["embedding"]).any()


def test_sgd_follows_pytorchs_order():
    optimizer, w, gradient = (
        Optimizer(momentum=0.5, weight_decay=0.1, clip=1).build(0.1),
        np.array([2.0]),
        np.array([7.0]),
    )
    first, state = optimizer.update(gradient, optimizer.init(w), w)
    second, _ = optimizer.update(gradient, state, w)
    assert [first[0], second[0]] == pytest.approx([-0.12, -0.18])


def test_plateaus_halve_the_rate_after_the_patience():
    schedule, losses = Schedule(1, "plateau", drop_factor=0.5, patience=2), [3, 2, 1.99995, 2, 1, 1, 1, 1, 1]
    assert [schedule.rates(np.zeros(1), 9, losses[:n])[0] for n in (3, 4, 6, 7, 9)] == [1, 0.5, 0.5, 0.25, 0.125]


def test_drops_keep_their_place_in_a_shorter_run():
    schedule = Schedule(1, "steps", drop_first=40, drop_every=10, drop_span=70)
    np.testing.assert_allclose(schedule.rates(np.arange(7), 7), [1, 1, 1, 1, 0.1, 0.01, 0.001])
