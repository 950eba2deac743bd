import json

import jax
import numpy as np
import pytest
import safetensors.numpy
from helpers import write
from quick_random import KEY

import fer_jax
from fer_jax import models
from fer_jax.errors import UserError
from fer_jax.models import (
    Architecture,
    Blueprint,
    Graph,
    GraphHead,
    Preprocessing,
    folder,
    pretrained,
    tensors,
    torch_names,
)


def shapes(size=112, classes=7, **keys):
    blueprint = Blueprint(Architecture(**keys), Preprocessing(size), tuple(map(str, range(classes))))
    return jax.eval_shape(blueprint.initialize, KEY)


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


@pytest.mark.parametrize(("embedding", "published"), [(512, 1_200_512), (128, 1_003_136)])
def test_mobilefacenet_parameters(embedding, published):
    backbone = shapes(embedding=embedding)["params"]["backbone"]
    assert count(backbone) == published
    assert backbone["stem"]["full"]["norm"]["slope"].shape == (64,)


@pytest.mark.parametrize(
    ("backbone", "published"),
    {
        "alexnet": 61_100_840,
        "vgg11": 132_863_336,
        "vgg16": 138_357_544,
        "vgg19": 143_667_240,
        "resnet18": 11_689_512,
        "resnet50": 25_557_032,
        "googlenet": 6_624_904,
        "inception_v3": 23_834_568,
        "mobilenet": 4_231_976,
        "squeezenet": 1_235_496,
        "shufflenet": 2_278_604,
        "xception": 22_855_952,
    }.items(),
)
def test_parameters_with_the_imagenet_classifier(backbone, published):
    neck = "mlp" if backbone.startswith(("vgg", "alex")) else "pool"
    assert count(shapes(224, 1000, backbone=backbone, neck=neck)["params"]) == published


def test_vgg19_with_batch_norm_and_dense_links():
    biases_that_batch_norm_cancels = 5504
    assert count(shapes(44, backbone="vgg19_bn")["params"]) == 20_038_983 - biases_that_batch_norm_cancels
    block = shapes(44, backbone="vgg19_bn", dense=True)["params"]["backbone"]["block5"]
    assert [block[f"conv{i}"]["kernel"].shape[2] for i in range(4)] == [512, 512, 1024, 1536]


def test_paper_5_places_its_additions():
    blocks = shapes(44, backbone="vgg19_bn", cbam=True, norm="bfn", involution=True)["params"]["backbone"].values()
    assert [block["cbam"]["spatial"]["kernel"].shape[0] for block in blocks] == [7, 7, 7, 7, 3]
    assert ["response" in block["norm0"] for block in blocks] == [True, True, True, False, False]
    assert ["involution" in block for block in blocks] == [False, False, False, True, True]


@pytest.mark.parametrize(
    ("backbone", "blocks"), [("vgg16", 4), ("resnet50", 10), ("inception_v3", 8), ("squeezenet", 8)]
)
def test_the_branch_attaches_to_any_backbone(backbone, blocks):
    params = shapes(96, backbone=backbone, branch="full")["params"]
    assert len(params["branch"].keys() - {"stem"}) == blocks
    assert ("stem" in params["branch"]) == (backbone == "inception_v3")
    assert params["backbone"] == shapes(96, backbone=backbone)["params"]["backbone"]


@pytest.mark.parametrize(
    ("variant", "parts"),
    [
        ("dcwa", {"dcwa"}),
        ("alone", {"pyramid", "norm"}),
        ("mapping", {"pyramid", "norm", "mapping"}),
        ("concat", {"pyramid", "norm", "fuse"}),
        ("full", {"pyramid", "norm", "mapping", "dcwa"}),
    ],
)
def test_table_6_ablations_have_their_parts_and_all_learn(variant, parts):
    network = models.Network(Architecture("fast", widths=(8, 16, 16), branch=variant, branch_blocks=(1, 1)), ("a", "b"))
    x = np.random.default_rng(0).standard_normal((4, 16, 16, 3), np.float32)
    variables = jax.jit(lambda: network.init(KEY, x, train=False))()
    assert [set(block) for block in variables["params"]["branch"].values()] == [parts, parts]
    assert ("backbone" in variables["params"]) == (variant != "alone")

    def loss(params):
        return (network.apply({**variables, "params": params}, x, train=False).logits ** 2).sum()

    for block in jax.jit(jax.grad(loss))(variables["params"])["branch"].values():
        assert all(any(leaf.any() for leaf in jax.tree.leaves(part)) for part in block.values())


def test_the_image_reaches_the_end_of_a_ten_block_branch():
    network = models.Network(Architecture("resnet50", branch="alone"), ("a", "b"))
    x = np.random.default_rng(0).standard_normal((8, 16, 16, 3), np.float32)
    output, _ = jax.jit(lambda: network.init_with_output(KEY, x, train=True))()
    assert output.features["embedding"].std(0).mean() > 0.5


def test_a_network_that_cannot_be_built_names_the_cause():
    with pytest.raises(UserError, match=r"alexnet for 48 px \(input.size\)"):
        shapes(48, backbone="alexnet")
    with pytest.raises(UserError, match="do not divide the 8 stages"):
        shapes(backbone="resnet18", branch="full", branch_blocks=(3, 3))
    with pytest.raises(UserError, match=r"model.cbam needs"):
        shapes(backbone="resnet18", cbam=True)


def test_negative_samples_are_never_true():
    graph = Graph(("anger", "fear"))
    triples, tails = jax.device_get(graph.sample(KEY, 2000))
    known = {tuple(row) for row in graph.numbered.tolist()}
    assert {tuple(row) for row in triples.tolist()} == known
    assert not known & {tuple(row) for row in np.column_stack([triples[:, :2], tails]).tolist()}


def test_graph_head_against_numpy():
    graph = Graph(("a", "b"), (("a", "likes", "x"), ("x", "near", "b"), ("b", "likes", "y")))
    head, faces = GraphHead(graph, 4), np.random.default_rng(0).standard_normal((3, 5), np.float32)
    p = jax.device_get(head.init(KEY, faces)["params"])

    def dense(x, layer, floor=0):
        return np.maximum(x @ layer["kernel"] + layer["bias"], floor)

    (v, e), (vv, ev, ve, ee), known = p["shared"]["embedding"], p["shared"]["cross0"]["weights"], p["knowledge"]
    cross = v[:, :, None] * e[:, None, :]
    logits = dense(faces, p["recognition"]["dense0"]) @ (cross @ vv + cross.mT @ ev).T / 2
    np.testing.assert_allclose(head.apply({"params": p}, faces), logits, atol=1e-5)

    triples, false = jax.device_get(graph.sample(KEY, 8))
    heads, tails = (np.vstack([classes, known["entities"]]) for classes in (cross @ ve + cross.mT @ ee, e))
    pair = np.hstack([heads[triples[:, 0]], dense(known["relations"][triples[:, 1]], known["relation0"])])
    guess = dense(dense(pair, known["hidden0"]), known["tail"], -np.inf)
    wrong, right = (1 / (1 + np.exp(-(guess * tails[t]).sum(1) / 2)) for t in (false, triples[:, 2]))
    assert head.apply({"params": p}, KEY, 8, method="graph_loss") == pytest.approx((wrong - right).mean(), abs=1e-5)


def test_ten_crops_are_the_centre_the_corners_and_their_mirrors():
    pixels = np.arange(144).reshape(1, 12, 12, 1)
    views = Preprocessing(12, 8, views="ten").test_views(pixels)
    assert views[:5, 0, 0, 0, 0].tolist() == [26, 0, 4, 48, 52]
    np.testing.assert_array_equal(views[5:], views[:5, :, :, ::-1])


@pytest.fixture
def saved(tmp_path):
    blueprint = Blueprint(Architecture("fast", widths=(8, 16)), Preprocessing(16), ("anger", "笑"))
    model = models.Model(blueprint, blueprint.initialize(KEY))
    folder.save(model, tmp_path / "model")
    return model, tmp_path / "model"


def test_a_saved_model_gives_the_same_answers(saved):
    model, path = saved
    faces = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), np.uint8)
    loaded = fer_jax.load_model(str(path))
    assert loaded.blueprint == model.blueprint
    np.testing.assert_array_equal(loaded.probabilities(faces), model.probabilities(faces))
    with pytest.raises(UserError, match=r"uint8 \[batch, 16, 16, 3\]"):
        loaded.probabilities(faces / 255)


def test_a_model_that_would_answer_nan_is_refused(saved):
    model, path = saved
    huge = models.Model(model.blueprint, jax.tree.map(lambda leaf: np.asarray(leaf) * 1e30, model.variables))
    with pytest.raises(UserError, match="outputs are not finite"):
        huge.probabilities(np.zeros((1, 16, 16, 3), np.uint8))
    stored = tensors.read(path / "weights.safetensors")
    stored["params/head/bias"][1] = np.nan
    safetensors.numpy.save_file(stored, path / "weights.safetensors")
    with pytest.raises(UserError, match=r"weights\.safetensors: params/head/bias holds NaN"):
        fer_jax.load_model(path)


def test_damaged_and_newer_model_folders_are_refused(saved):
    _, path = saved
    whole = (path / "weights.safetensors").read_bytes()
    for content in (whole[: len(whole) // 2], b"<html>Sign in</html>", b"version https://git-lfs.github.com/spec/v1"):
        write(path / "weights.safetensors", content)
        with pytest.raises(UserError, match="not a whole safetensors file"):
            fer_jax.load_model(path)
    write(path / "model.json", json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="version 99 is newer"):
        fer_jax.load_model(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"temperature": 1.0', '"temperature": -1', "temperature is -1"),
        ('"temperature": 1.0', '"temperature": "2"', 'temperature is "2", where something like 1.0'),
        ('"equalize": false', '"equalize": "false"', 'equalize is "false", where something like false'),
        ('"offsets": []', '"offsets": [0, null]', "one of offsets is null"),
        ('"offsets": []', '"offsets": [0, NaN]', "offsets must be"),
        ('"views": "center"', '"views": "both"', "input.views is 'both'"),
        ("笑", "anger", "classes names anger more than once"),
    ],
)
def test_a_wrongly_edited_model_is_refused(saved, old, new, cause):
    path = saved[1] / "model.json"
    write(path, path.read_text("utf-8").replace(old, new))
    with pytest.raises(UserError, match=f"model.json: {cause}"):
        fer_jax.load_model(path.parent)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_classes_can_be_renamed_in_a_windows_editor(saved, encoding):
    path = saved[1] / "model.json"
    write(path, path.read_text("utf-8").replace("anger", "colère").encode(encoding))
    assert fer_jax.load_model(path.parent).classes == ("colère", "笑")


def test_import_lists_every_mismatch_in_one_error(tmp_path):
    variables = shapes(backbone="squeezenet")
    checkpoint = {
        torch_names.torch_name("squeezenet", path): np.zeros(leaf.shape[::-1], np.float32)
        for path, leaf in tensors.flatten(variables["params"]["backbone"]).items()
    }
    del checkpoint["features.0.bias"]
    checkpoint |= dict.fromkeys(["features.3.squeeze.weight", "extra.weight", "classifier.1.bias"], np.zeros(2))
    safetensors.numpy.save_file(checkpoint, tmp_path / "w.safetensors")
    with pytest.raises(UserError) as error:
        pretrained.find("squeezenet", str(tmp_path / "w.safetensors")).load_into(variables)
    assert [line.strip() for line in str(error.value).splitlines()[1:]] == [
        "missing: features.0.bias",
        "unused: extra.weight",
        "misshapen: features.3.squeeze.weight is (2,), expected (16, 64, 1, 1)",
    ]


def test_hub_weights_recognise_a_real_photo(real_data):
    from PIL import Image

    try:
        weights = pretrained.find("resnet18", "timm/resnet18.a1_in1k")
    except UserError as error:
        pytest.skip(str(error))
    photo = np.asarray(Image.open(real_data / "faces/pilots.jpg").resize((224, 224)))[None]
    blueprint = Blueprint(Architecture("resnet18"), Preprocessing(224, mean=weights.mean, std=weights.std), ("a", "b"))
    embedding = jax.jit(blueprint.view_outputs, static_argnums=2)(
        weights.load_into(blueprint.initialize(KEY)), photo, True
    )
    checkpoint = tensors.read(weights.path)
    logits = np.asarray(embedding)[0, 0] @ checkpoint["fc.weight"].T + checkpoint["fc.bias"]
    assert logits.argmax() == 697, "timm's answer for this photo"
