"""The CPU forms against XLA's plain operations, in values and gradients."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import four_devices
from hypothesis import given, settings
from hypothesis import strategies as st

from fer_jax.layers import BatchNorm, ConvNorm, ops

# As users compile, whatever level `make test` sets.
optimised = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 3})


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def outputs_and_gradients(function, *inputs):
    def run(*inputs):
        y, pull_back = jax.vjp(function, *inputs)
        return y, pull_back(jax.tree.map(lambda leaf: jnp.asarray(random(*leaf.shape, seed=1), leaf.dtype), y))

    return jax.tree.leaves(optimised(run)(*inputs))


def assert_same_as_plain(function, *inputs, tolerance=1e-4):
    fast = outputs_and_gradients(function, *inputs)
    with ops.plain(), jax.default_matmul_precision("highest"):
        plain = outputs_and_gradients(function, *inputs)
    for got, expected in zip(fast, plain, strict=True):
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        got, expected = np.float32(got), np.float32(expected)
        np.testing.assert_allclose(got, expected, atol=tolerance * max(np.abs(expected).max(), 1))


@settings(max_examples=12)
@given(st.integers(1, 15), st.integers(1, 15), st.sampled_from([3, 5]), st.integers(1, 3))
def test_depthwise(height, width, size, stride):
    half = (size // 2, size // 2)
    inputs = random(2, height, width, 6), random(size, size, 1, 6)
    assert_same_as_plain(lambda x, k: ops.convolve(x, k, stride, half), *inputs)


@pytest.mark.parametrize(
    ("shape", "inputs"),
    [(shape, 32) for shape in [(1, 44, 44), (128, 22, 22), (64, 11, 11), (128, 5, 5), (64, 2, 2), (8, 7, 13)]]
    + [((96, 20, 20), 32), ((160, 20, 20), 16)],
)
def test_winograd(shape, inputs):
    x, kernel = random(*shape, inputs), random(3, 3, inputs, 48)
    assert ops.winograd.pays(x, kernel)
    assert_same_as_plain(lambda x, k: ops.convolve(x, k, 1, (1, 1)), x, kernel)


@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "dilation"),
    [
        ((1, 1, 4, 5), 2, (0, 0), 1),
        ((3, 3, 4, 5), 2, (1, 1), 1),
        ((3, 3, 4, 5), 1, (3, 3), 3),
        ((1, 7, 4, 5), 1, (0, 3), 1),
        ((9, 1, 4, 5), 1, (0, 0), 1),
        ((1, 10, 4, 5), 1, (0, 0), 1),
        ((3, 3, 4, 2), 1, (2, 2), 2),
        ((7, 7, 4, 1), 1, (3, 3), 1),
        ((11, 11, 4, 5), 4, (2, 2), 1),
        ((3, 3, 2, 6), 1, (1, 1), 1),
    ],
)
def test_other_convolutions(kernel, stride, padding, dilation):
    inputs = random(2, 9, 10, 4), random(*kernel)
    assert_same_as_plain(lambda x, k: ops.convolve(x, k, stride, padding, dilation), *inputs)


@pytest.mark.parametrize(("inputs", "side"), [(3, 9), (19, 9), (19, 2)])
def test_dilations_together(inputs, side):
    def convolve(x, kernels):
        return ops.convolve_dilated(x, list(kernels), (1, 2, 3))

    assert_same_as_plain(convolve, random(2, side, side + 1, inputs), random(3, 3, 3, inputs, 4))


@pytest.mark.parametrize("channels", [3, 20])
def test_the_channel_maximum_gives_a_tie_to_the_first(channels):
    x = random(2, 4, 4, channels).round()
    value, gradient = optimised(jax.value_and_grad(lambda x: ops.channel_max(x).sum()))(x)
    assert value == x.max(-1).sum()
    np.testing.assert_array_equal(gradient, np.eye(channels)[x.argmax(-1)])


@pytest.mark.parametrize("side", [2, 5])
def test_the_global_maximum_gives_a_tie_to_the_first(side):
    x = random(2, side, side, 6).round()
    value, gradient = optimised(jax.value_and_grad(lambda x: ops.global_max(x).sum()))(x)
    assert value == x.max((1, 2)).sum()
    winners = np.eye(side * side)[x.reshape(2, -1, 6).argmax(1)]
    np.testing.assert_array_equal(gradient, winners.transpose(0, 2, 1).reshape(x.shape))


def test_global_depthwise_is_a_weighted_sum():
    x, kernel = random(2, 7, 7, 4), random(7, 7, 1, 4)
    expected = np.einsum("nhwc,hwc->nc", x, kernel[:, :, 0])
    np.testing.assert_allclose(ops.convolve(x, kernel)[:, 0, 0], expected, atol=1e-5)


@pytest.mark.parametrize(
    "geometry", [(2, 2, 0, False), (2, 2, 0, True), (3, 2, 1, False), (3, 2, 0, True), (3, 1, 1, False)]
)
@pytest.mark.parametrize("sides", [(10, 10), (11, 11), (10, 11)])
def test_max_pool_with_ties(geometry, sides):
    assert_same_as_plain(lambda x: ops.max_pool(x, *geometry), random(2, *sides, 3).round())


@pytest.mark.parametrize("activation", ["linear", "relu", "relu6", "prelu", "hard_swish"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-4), (jnp.bfloat16, 3e-2)])
def test_batch_norm(activation, dtype, tolerance):
    layer, x = BatchNorm(activation), jnp.asarray(3 * random(3, 5, 7, 4) + 1, dtype)
    variables = layer.init(jax.random.key(0), x, train=False)
    params = jax.tree.map(lambda leaf: leaf + random(4), variables["params"])

    def apply(params, x):
        return layer.apply({**variables, "params": params}, x, train=True, mutable="batch_stats")[0]

    assert_same_as_plain(apply, params, x, tolerance=tolerance)


@four_devices
@pytest.mark.parametrize("groups", [1, 32])
def test_gradients_under_a_type_checked_shard_map(groups):
    layer, x = ConvNorm(32, 3, activation="prelu", groups=groups), random(4, 12, 12, 32)
    variables = layer.init(jax.random.key(0), x, train=False)

    def loss(params, x):
        return (layer.apply({**variables, "params": params}, x, train=True, mutable="batch_stats")[0] ** 3).mean()

    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("batch",))
    gradient = jax.grad(lambda params, x: jax.lax.pmean(loss(params, x), "batch"))
    sharded = jax.shard_map(gradient, mesh=mesh, in_specs=(jax.P(), jax.P("batch")), out_specs=jax.P())
    got, expected = optimised(sharded)(variables["params"], x), optimised(jax.grad(loss))(variables["params"], x)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), got, expected)


def test_plain_operations_allow_forward_mode():
    x, kernel = random(1, 5, 5, 2), random(3, 3, 1, 2)
    with ops.plain():
        y, tangent = jax.jvp(lambda x: ops.convolve(x, kernel, 1, (1, 1)), (x,), (x,))
    np.testing.assert_allclose(tangent, y, atol=1e-6)
