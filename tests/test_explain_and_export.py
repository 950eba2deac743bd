import json

import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import in_process, save_face
from PIL import Image

import fer_jax
from fer_jax import config as configs
from fer_jax.errors import UserError
from fer_jax.inference import export, gradcam
from fer_jax.models import Architecture, Blueprint, Model, Preprocessing, folder
from fer_jax.training.settings import Settings

CLASSES = ("anger", "笑", "sadness")


def model_of(architecture, preprocessing):
    """Random weights, made without compiling, under which the answer depends on the face."""
    blueprint, chance = Blueprint(architecture, preprocessing, CLASSES), np.random.default_rng(0)

    def fill(path, leaf):
        if leaf.ndim > 1 and path[-1].key not in ("scale", "bias"):
            return chance.standard_normal(leaf.shape, np.float32) * np.float32(np.prod(leaf.shape[:-1]) ** -0.5)
        return chance.uniform(-0.1, 0.1, leaf.shape).astype(np.float32) + (path[-1].key in ("scale", "var"))

    return Model(blueprint, jax.tree.map_with_path(fill, jax.eval_shape(blueprint.initialize, jax.random.key(0))))


def faces_for(model, count):
    spec = model.blueprint.preprocessing
    return np.random.default_rng(1).integers(0, 256, (count, spec.size, spec.size, spec.channels), np.uint8)


@pytest.mark.parametrize(
    ("branch", "stage", "columns"), [("none", "group1", slice(0, 8)), ("full", "branch", slice(8, 57))]
)
def test_under_average_pooling_grad_cam_is_the_class_activation_map(branch, stage, columns):
    model = model_of(Architecture("fast", widths=(4, 8), branch=branch), Preprocessing(24))
    faces = faces_for(model, 3)
    maps = jax.jit(model.blueprint.output)(model.variables, faces).features[stage]
    expected = np.einsum("nhwc,cn->nhw", maps, model.variables["params"]["head"]["kernel"][columns]).clip(0)
    assert expected.max() > 0
    expected /= expected.max((1, 2), keepdims=True).clip(1e-30)
    np.testing.assert_allclose(gradcam.heat_maps(model, faces, list(CLASSES), stage), expected, atol=1e-4)


def test_explain_sets_models_side_by_side(tmp_path):
    model = model_of(Architecture("mobilefacenet_tiny"), Preprocessing(48))
    assert gradcam.choose_stage(model) == "widen"
    folder.save(model, tmp_path / "other")
    words = "explain", save_face(tmp_path / "a.png"), "--cropped", "--output"
    in_process(*words, tmp_path / "one")
    in_process(*words, tmp_path / "two", "--model=shipped", "--model", tmp_path / "other", "--stage=stem")
    one, two = (Image.open(tmp_path / name / "a.explained.png") for name in ("one", "two"))
    assert two.width == pytest.approx(1.5 * one.width, abs=2) and two.height == one.height
    with pytest.raises(UserError, match="choose from stem, group1, group2, group3"):
        in_process(*words, tmp_path / "three", "--stage=layer4")


def check(path, model):
    graph, faces = onnx.load(path), faces_for(model, 5)
    assert json.loads({entry.key: entry.value for entry in graph.metadata_props}["classes"]) == list(model.classes)
    (answers,) = onnxruntime.InferenceSession(path).run(None, {"faces": faces.astype(np.float32)})
    assert np.ptp(answers, axis=0).max() > 0
    np.testing.assert_allclose(answers[:4], model.probabilities(faces[:4]), atol=1e-4)
    return [a.i for node in graph.graph.node if node.op_type == "Conv" for a in node.attribute if a.name == "group"]


def test_the_shipped_model_exports(tmp_path):
    in_process("export", "--output", tmp_path / "model.onnx")
    check(tmp_path / "model.onnx", fer_jax.load_model())


@pytest.mark.parametrize(
    ("name", "keys", "depthwise"),
    [
        ("raf_si", {}, 17),
        ("fer2013_focal", {}, 1),
        ("fer2013_graph", {}, 0),
        ("fer2013_branch", {"model.backbone": "fast", "model.widths": (8, 16, 16), "input.crop": 90}, 0),
        ("fer2013_involution", {"model.involution": True, "model.backbone": "vgg11_bn", "model.norm": "ign"}, 0),
        pytest.param("fer2013_branch", {}, 0, marks=pytest.mark.slow),
        pytest.param("fer2013_involution", {}, 0, marks=pytest.mark.slow),
        pytest.param("raf_involution", {}, 0, marks=pytest.mark.slow),
    ],
)
def test_each_papers_network_exports(tmp_path, name, keys, depthwise):
    settings = Settings.of(configs.edit(configs.load(name), keys).to_dict())
    model = model_of(settings.architecture, settings.preprocessing)
    export.export(model, tmp_path / "model.onnx")
    assert sum(groups > 1 for groups in check(tmp_path / "model.onnx", model)) == depthwise


def test_an_export_that_differs_is_not_kept(tmp_path, monkeypatch):
    model = model_of(Architecture("fast", widths=(4,)), Preprocessing(16))
    right = Model.probabilities
    monkeypatch.setattr(Model, "probabilities", lambda self, faces: right(self, faces) + 2e-4)
    with pytest.raises(UserError, match="nothing was written"):
        export.export(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
