"""Starting from a downloaded face network, and the sources of importance that need no training path."""

import dataclasses
import pickle

import jax
import numpy as np
import pytest
import safetensors.numpy
from helpers import MOBILE, load, metrics, results, run, tiny, weights, write
from quick_random import KEY

from fer_jax import config as configs
from fer_jax import importance
from fer_jax.errors import UserError
from fer_jax.models import (
    Architecture,
    Blueprint,
    Preprocessing,
    backbone,
    pretrained,
    tensors,
    torch_files,
    torch_names,
)
from fer_jax.training import devices, estimates
from fer_jax.training.run import Run

CHANCE = np.random.default_rng(0)


def checkpoint(path, name, **options):
    """Random weights under PyTorch's names, as DataParallel saves them."""
    shapes = jax.eval_shape(lambda: backbone(name, **options).init(KEY, np.zeros((1, 24, 24, 3), "f"), train=False))
    found = {}
    for place, leaf in tensors.flatten(shapes).items():
        value = CHANCE.uniform(0.5, 1, leaf.shape)
        if leaf.ndim == 4:
            value = CHANCE.normal(0, np.prod(leaf.shape[:3]) ** -0.5, leaf.shape).transpose(3, 2, 0, 1)
        key = torch_names.torch_name(name, place.split("/", 1)[1])
        found[f"module.{key}"] = np.ascontiguousarray(value[..., 0, 0] if key == "linear.weight" else value, np.float32)
    safetensors.numpy.save_file(found, path)
    return found


def test_fisher_and_mas_of_a_linear_model():
    w, x, y = (CHANCE.standard_normal(shape) for shape in (3, (5, 3), 5))
    fisher = importance.fisher(lambda p, pair: (p["w"] @ pair[0] - pair[1]) ** 2 / 2, {"w": w}, (x, y))
    np.testing.assert_allclose(fisher["w"], (((x @ w - y)[:, None] * x) ** 2).mean(0), rtol=1e-4)
    mas = importance.mas(lambda p, row: p["w"] @ row, {"w": w}, x)
    np.testing.assert_allclose(mas["w"], np.abs(2 * (x @ w)[:, None] * x).mean(0), rtol=1e-4)
    assert importance.penalty({"w": w + 2}, {"w": w}, importance.uniform({"w": w})) == pytest.approx(12)


@pytest.mark.parametrize(
    ("name", "published"),
    [
        (
            "mobilefacenet",
            ["conv1.prelu.weight", "conv_3.model.3.conv_dw.bn.running_var", "conv_45.project.conv.weight"],
        ),
        ("mobilefacenet_relu6", ["dw_conv.pointwise.weight", "features.14.conv.3.bias", "gdconv.bn.running_mean"]),
    ],
)
def test_a_layout_is_told_from_its_names(tmp_path, name, published):
    found = checkpoint(tmp_path / "face.safetensors", name, embedding=96)
    assert {f"module.{key}" for key in published} <= found.keys()
    weights, embedding = pretrained.face_checkpoint(str(tmp_path / "face.safetensors"))
    assert (weights.backbone, embedding) == (name, 96)


def test_raf_si_needs_one_override_without_casia_and_the_message_names_it(tmp_path):
    config = configs.edit(configs.load("raf_si"), {"data.path": "drawn:expressions:3", "input.size": 24})
    config.pretrain.data.path = str(tmp_path / "casia")
    with pytest.raises(UserError, match=r"--config\.pretrain\.checkpoint=FILE"):
        Run(config.to_dict(), tmp_path / "run")
    checkpoint(tmp_path / "face.safetensors", "mobilefacenet_relu6", embedding=128)
    config.pretrain.checkpoint = str(tmp_path / "face.safetensors")
    ready = Run(config.to_dict(), tmp_path / "run")
    assert ready.first is None and ready.settings.penalty.source == "uniform"
    assert (ready.settings.architecture.backbone, ready.settings.architecture.embedding) == ("mobilefacenet_relu6", 128)


def test_each_source_of_importance_from_a_checkpoint(tmp_path, monkeypatch, least_mobile):
    # A short network, under the full one's names.
    monkeypatch.setitem(torch_names.TABLES, least_mobile, torch_names.TABLES["mobilefacenet_relu6"][-3:])
    monkeypatch.setitem(pretrained._FACE_LAYOUTS, "stem.full.conv.weight", least_mobile)
    found = checkpoint(path := tmp_path / "face.safetensors", least_mobile)
    keys = {"pretrain__checkpoint": path, "importance__samples": 8, "importance__strength": 1e-4}
    keys |= MOBILE | {"model__backbone": least_mobile}
    runs = {
        name: run(tmp_path / name, **keys, importance__source=name) for name in ("uniform", "fisher", "mas", "path")
    }
    spreads = {name: results(place)["importance"]["max"] for name, place in runs.items()}
    assert spreads.pop("uniform") == pytest.approx(1) and len(set(spreads.values())) == 3 and min(spreads.values()) > 5
    assert all(metrics(place)[-1]["penalty"] > 0 for place in runs.values())

    stages = {name: results(place)["stage1"] for name, place in runs.items()}
    assert stages["uniform"] is None and stages["fisher"] == stages["mas"] != stages["path"]
    imported, name = (
        found["module.stem.full.conv.weight"].transpose(2, 3, 1, 0),
        "params/backbone/stem/full/conv/kernel",
    )
    np.testing.assert_array_equal(weights(tmp_path / stages["fisher"])[name], imported)
    assert len(metrics(tmp_path / stages["path"])) == 1 and (weights(tmp_path / stages["path"])[name] != imported).any()


def test_class_means_are_the_directions_of_each_class(least_mobile):
    faces = load("drawn:identities:3", 16)
    blueprint = Blueprint(Architecture(least_mobile, head="cosine"), Preprocessing(16), faces.classes)
    variables, positions = blueprint.initialize(KEY), np.arange(len(faces))[::-2]
    kernel = estimates.class_means(blueprint, variables, faces, positions, devices.mesh(jax.devices()[:1]))
    vectors = np.array(jax.jit(blueprint.output)(variables, faces.read(positions)).features["embedding"])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    means = np.array([vectors[faces.labels[positions] == label].mean(0) for label in range(3)])
    np.testing.assert_allclose(kernel.T, means / np.linalg.norm(means, axis=1, keepdims=True), atol=1e-5)


def test_fisher_without_an_identity_set_is_refused(tmp_path):
    with pytest.raises(UserError, match="needs the identity set"):
        Run(tiny(pretrain__epochs=0, importance__source="fisher").to_dict(), tmp_path)


@dataclasses.dataclass
class Program:
    path: str

    def __reduce__(self):
        return open, (self.path, "w")


def test_a_pickled_program_is_never_run(tmp_path):
    with pytest.raises(UserError, match="needs PyTorch|never run"):  # noqa: RUF043
        torch_files.read(write(tmp_path / "face.pt", pickle.dumps(Program(str(tmp_path / "ran")), 2)))
    assert not (tmp_path / "ran").exists()


def test_a_pt_file_reads_like_safetensors(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save({"epoch": 3, "state_dict": {"module.a": torch.arange(3, dtype=torch.float16)}}, tmp_path / "face.pth")
    assert {name: value.tolist() for name, value in torch_files.read(tmp_path / "face.pth").items()} == {"a": [0, 1, 2]}
