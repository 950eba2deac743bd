"""Each block against NumPy, with all its parameters at random."""

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from helpers import four_devices
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from fer_jax import layers
from fer_jax.models.branch import pool_to

X = np.random.default_rng(0).standard_normal((3, 5, 6, 64)).astype(np.float32)


def run(layer, *inputs, **keywords):
    variables = jax.jit(lambda: layer.init(jax.random.key(0), *inputs, **keywords))()
    chance = np.random.default_rng(1)
    params = jax.tree.map(lambda leaf: np.float32(0.2 * chance.standard_normal(leaf.shape)), variables["params"])
    apply = jax.jit(
        lambda params: layer.apply({**variables, "params": params}, *inputs, mutable="batch_stats", **keywords)
    )
    return apply(params)[0], params


def relu(x):
    return np.maximum(x, 0)


def dense(x, p):
    return x @ p["kernel"] + p.get("bias", 0)


def patches(x, size, dilation=1, padded=True):
    pad = [(dilation * (n // 2) * padded,) * 2 for n in size]
    span = [dilation * (n - 1) + 1 for n in size]
    return sliding_window_view(np.pad(x, [(0, 0), *pad, (0, 0)]), span, (1, 2))[..., ::dilation, ::dilation]


def conv(x, p, dilation=1, padded=True):
    kernel = p["kernel"]
    return np.einsum("nhwcij,ijco->nhwo", patches(x, kernel.shape[:2], dilation, padded), kernel) + p.get("bias", 0)


def standardize(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def batch_norm(x, p):
    return standardize(x, (0, 1, 2)) * p["scale"] + p["bias"]


def summary(x):
    return np.stack([x.max(-1), x.mean(-1)], -1)


def excite(x, p, gate):
    return x * gate(dense(relu(dense(x.mean((1, 2)), p["reduce"])), p["expand"]))[:, None, None]


def cbam(x, p):
    def mlp(v):
        return dense(relu(dense(v, p["reduce"])), p["expand"])

    x = x * expit(mlp(x.mean((1, 2))) + mlp(x.max((1, 2))))[:, None, None]
    return x * expit(conv(summary(x), p["spatial"]))


def dcwa(x, p):
    total = sum(relu(conv(x, p[name], padded=False)).mean((1, 2)) for name in ("vertical", "horizontal"))
    gate = dense(total, p["expand"])[:, None, None]
    return x * expit(batch_norm(gate, p["norm"]) + 3 if "norm" in p else gate)


def sift(x, p):
    return np.tanh(x * p["scale"] + p["bias"]).max(-1, keepdims=True)


def pyramid(x, p):
    paths = [expit(conv(x, p[f"dilated{d}"], d)) for d in (1, 2, 3)]
    return excite(np.concatenate([*paths, sift(x, p["sift"])], -1), p["excite"], relu)


def frn(x, p):
    return np.maximum(p["scale"] * x / np.sqrt((x**2).mean((1, 2), keepdims=True) + 1e-5) + p["bias"], p["threshold"])


def bfn(x, p):
    return np.concatenate([relu(batch_norm(x[..., :32], p["batch"])), frn(x[..., 32:], p["response"])], -1)


def ign(x, p):
    grouped = standardize(x[..., 32:].reshape(3, 5, 6, 16, 2), (1, 2, 4)).reshape(3, 5, 6, 32)
    return relu(np.concatenate([standardize(x[..., :32], (1, 2)), grouped], -1) * p["scale"] + p["bias"])


def involution(x, p):
    kernels = conv(relu(batch_norm(conv(x, p["reduce"]["conv"]), p["reduce"]["norm"])), p["span"])
    return (patches(x, (7, 7)) * kernels.reshape(3, 5, 6, 4, 7, 7).repeat(16, axis=3)).sum((4, 5))


def separable(x, p):
    first, second = p["depthwise"], p["pointwise"]
    y = batch_norm(np.einsum("nhwcij,ijc->nhwc", patches(x, (3, 3)), first["conv"]["kernel"][:, :, 0]), first["norm"])
    return relu(batch_norm(conv(y * np.clip(y + 3, 0, 6) / 6, second["conv"]), second["norm"]))


def prelu_norm(x, p):
    return relu(batch_norm(x, p)) - p["slope"] * relu(-batch_norm(x, p))


@pytest.mark.parametrize(
    ("layer", "reference", "keywords"),
    [
        (layers.SqueezeExcite(), lambda x, p: excite(x, p, expit), {}),
        (layers.CBAM(), cbam, {}),
        (layers.DCWA(), dcwa, {}),
        (layers.DCWA(norm=True), dcwa, {"train": True}),
        (layers.Sift(), sift, {}),
        (layers.Pyramid(), pyramid, {}),
        (layers.FilterResponseNorm(), frn, {}),
        (layers.BFN(), bfn, {"train": True}),
        (layers.IGN(), ign, {"train": True}),
        (layers.Involution(), involution, {"train": True}),
        (layers.Separable(8), separable, {"train": True}),
        (layers.BatchNorm("prelu"), prelu_norm, {"train": True}),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, nn.Module) else "",
)
def test_block(layer, reference, keywords):
    y, params = run(layer, X, **keywords)
    np.testing.assert_allclose(y, reference(X.astype(np.float64), params), atol=1e-4)


def test_a_normed_dcwa_must_be_told_whether_it_trains():
    with pytest.raises(TypeError, match="needs train="):
        layers.DCWA(norm=True).init(jax.random.key(0), X)


@pytest.mark.parametrize("norm", [True, False])
def test_only_a_normed_dcwa_keeps_its_gates_out_of_saturation_under_adam(norm):
    x = np.random.default_rng(0).uniform(0.5, 2, (16, 3, 3, 256)).astype(np.float32)
    layer, adam = layers.DCWA(norm=norm), optax.adam(1e-3)
    variables = jax.jit(lambda: layer.init(jax.random.key(0), x, train=True))()

    def gates(params):
        return (layer.apply({**variables, "params": params}, x, train=True, mutable="batch_stats")[0] / x)[:, 0, 0]

    def step(_, carry):
        gradient = jax.grad(lambda params: (gates(params) * (-1) ** np.arange(256)).sum())(carry[0])
        updates, state = adam.update(gradient, carry[1])
        return optax.apply_updates(carry[0], updates), state

    params, _ = jax.lax.fori_loop(0, 50, step, (variables["params"], adam.init(variables["params"])))
    shut = (jax.jit(gates)(params).max(0) < 0.01).mean()
    assert shut == 0 if norm else shut > 0.3


@pytest.mark.parametrize(("sigmoid", "activation"), [(True, expit), (False, lambda x: x)])
def test_feature_mapping(sigmoid, activation):
    guide = X[..., :5] ** 2
    y, params = run(layers.FeatureMapping(sigmoid), X, guide)
    np.testing.assert_allclose(y, X * activation(conv(summary(guide), params["conv"])), atol=1e-5)


def test_cross_compress_equals_the_outer_product_form():
    item, entity = X[0, 0], X[1, 0]
    (new_item, new_entity), params = run(layers.CrossCompress(), item, entity)
    cross, (vv, ev, ve, ee) = item[:, :, None] * entity[:, None, :], params["weights"]
    np.testing.assert_allclose(new_item, cross @ vv + cross.mT @ ev + params["bias"][0], atol=1e-4)
    np.testing.assert_allclose(new_entity, cross @ ve + cross.mT @ ee + params["bias"][1], atol=1e-4)


def test_running_statistics_follow_pytorch():
    layer = layers.BatchNorm()
    _, changed = layer.apply(layer.init(jax.random.key(0), X, train=True), X, train=True, mutable="batch_stats")
    np.testing.assert_allclose(changed["batch_stats"]["mean"], 0.1 * X.mean((0, 1, 2)), atol=1e-6)
    np.testing.assert_allclose(changed["batch_stats"]["var"], 0.9 + 0.1 * X.var((0, 1, 2), ddof=1), atol=1e-6)


@four_devices
def test_dropout_draws_alike_on_any_number_of_devices():
    def drop(x):
        return layers.Dropout(0.25).apply({}, x, train=True, rngs={"dropout": jax.random.key(0)})

    whole = drop(np.ones((4, 1000)))
    np.testing.assert_array_equal(jax.pmap(drop, "batch")(np.ones((2, 2, 1000))).reshape(4, -1), whole)
    assert (whole == 0).mean() == pytest.approx(0.25, abs=0.03)
    assert whole.mean() == pytest.approx(1, abs=0.04)


def test_involution_holds_no_copy_per_tap():
    layer, x = layers.Involution(7), np.ones((4, 14, 14, 128), np.float32)
    variables = layer.init(jax.random.key(0), x, train=False)
    gradient = jax.jit(jax.grad(lambda variables, x: (layer.apply(variables, x, train=False) ** 2).sum(), (0, 1)))
    assert gradient.lower(variables, x).compile().memory_analysis().temp_size_in_bytes < 49 / 2 * x.nbytes


def test_adaptive_pooling_has_pytorchs_bins():
    ramp = np.broadcast_to(np.arange(9, dtype=np.float32)[None, :, None, None], (1, 9, 6, 1))
    np.testing.assert_allclose(pool_to(ramp, 4, 3)[0, :, 0, 0], [1, 3, 5, 7], rtol=1e-6)
    np.testing.assert_allclose(pool_to(ramp, 3, 3)[0, :, 0, 0], [1, 4, 7], rtol=1e-6)
