"""The same run on several devices and hosts, and runs side by side."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from helpers import assert_same, four_devices, interrupted, metrics, results, run, tiny, tiny_flags, weights
from scipy.spatial.distance import pdist

from fer_jax.training import devices, step
from fer_jax.training.sweep import sweep

pytestmark = four_devices

# Few and small steps, since training magnifies rounding. The 14 test images do not divide among four devices.
GENTLE = {"pretrain__optimizer__rate": 0.002, "optimizer__rate": 0.002, "augment__rotation": 10, "model__dropout": 0.2}


def assert_same_run(ours, theirs):
    first, second = (path.parent / results(path)["stage1"] for path in (ours, theirs))
    assert first != second
    assert_same(weights(first, "importance"), weights(second, "importance"), 1e-4)
    assert_same(weights(ours), weights(theirs), 1e-3)
    assert results(ours)["test"]["confusion"] == results(theirs)["test"]["confusion"]
    assert metrics(ours)[-1]["validation_loss"] == pytest.approx(metrics(theirs)[-1]["validation_loss"], abs=1e-4)


@pytest.fixture(scope="module")
def on_one(tmp_path_factory):
    return run(tmp_path_factory.mktemp("one") / "run", **GENTLE)


@pytest.mark.parametrize("count", [pytest.param(2, marks=pytest.mark.slow), 4])
def test_any_number_of_devices_gives_the_same_run(on_one, count, tmp_path):
    assert_same_run(run(tmp_path / "run", train__devices=count, **GENTLE), on_one)


def test_a_checkpoint_from_four_devices_resumes_on_one(on_one, tmp_path, monkeypatch):
    interrupted(monkeypatch, tmp_path / "run", 1, train__devices=4, **GENTLE)
    assert_same_run(run(tmp_path / "run", **GENTLE), on_one)


def test_two_processes_give_the_same_run(on_one, command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = [*tiny_flags(train__devices=0, **GENTLE), "--workdir=run", f"--coordinator={address}", "--processes=2"]

    def host(number):
        return command(
            "train", *flags, f"--process={number}", JAX_NUM_CPU_DEVICES="2", JAX_COORDINATOR_BIND_ADDRESS=address
        )

    with ThreadPoolExecutor(2) as pool:
        assert ["Report:" in done.stdout for done in pool.map(host, (0, 1))] == [True, False]
    assert_same_run(tmp_path / "run", on_one)


def test_a_sweep_compiles_once_for_strengths_seeds_and_folds(tmp_path):
    config, compilations = tiny(data__folds=2, data__path="drawn:expressions:7"), []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            compilations.append(details.get("fun_name"))

    step.several_steps.cache_clear()
    jax.monitoring.register_event_duration_secs_listener(listen)
    places = sweep(config, {"importance.strength": ["0", "1"], "seed": ["0", "1"]}, tmp_path / "sweep")
    jax.monitoring.unregister_event_duration_listener(listen)
    assert compilations.count("jit(steps)") == 2, "one for each stage"
    kernels = [weights(place / "fold_01")["params/backbone/stem/conv0/kernel"].ravel() for place in places]
    assert len(kernels) == 4 and pdist(kernels).min() > 1e-5, "they differ by more than rounding"
    assert all(results(place)["validation"]["count"] for place in places)


@pytest.mark.parametrize(
    ("platforms", "flags", "expected"),
    [
        (["gpu"], "--xla_cpu_prefer_vector_width=512", True),
        (["gpu"], "--xla_gpu_enable_command_buffer=", False),
        (["gpu", "gpu"], "", False),
        (["cpu"], "", False),
    ],
)
def test_cuda_graphs_are_for_a_lone_gpu(platforms, flags, expected, monkeypatch):
    monkeypatch.setattr(jax, "devices", lambda: [SimpleNamespace(platform=name) for name in platforms])
    monkeypatch.setenv("XLA_FLAGS", flags)
    assert devices.use_cuda_graph() == expected


def test_a_new_or_resumed_run_takes_one_plain_dispatch_before_its_cuda_graph(on_one, tmp_path, monkeypatch):
    # A CPU ignores the graph's options, but refuses those that XLA does not know.
    assert jax.jit(abs, compiler_options=devices.CUDA_GRAPH)(-1) == 1
    asked = []
    monkeypatch.setattr(devices, "use_cuda_graph", lambda: True)
    monkeypatch.setattr(
        "fer_jax.training.loop.several_steps", lambda r, mesh, c: asked.append(c) or step.several_steps(r, mesh, False)
    )
    keys = {"pretrain__model": on_one.parent / results(on_one)["stage1"], "train__epochs": 6, **GENTLE}
    interrupted(monkeypatch, tmp_path / "run", 2, **keys)
    interrupted(monkeypatch, tmp_path / "run", 2, **keys)
    assert asked == [False, True, False, True]
    run(tmp_path / "run", **keys, train__stream="always")
    assert asked[4:] == [False, False]


def test_runs_go_one_to_a_device_and_match_runs_made_alone(on_one, tmp_path, monkeypatch):
    meshes, compile_steps = [], step.several_steps
    monkeypatch.setattr(
        "fer_jax.training.loop.several_steps", lambda r, mesh, c: meshes.append(mesh) or compile_steps(r, mesh, c)
    )
    config = tiny(train__devices=2, pretrain__model=on_one.parent / results(on_one)["stage1"], **GENTLE)
    places = sweep(config, {"seed": ["0", "1"]}, tmp_path / "sweep")
    assert {tuple(mesh.device_ids) for mesh in meshes} == {(0,), (1,)}
    assert_same(weights(places[0]), weights(on_one))
    assert json.loads((places[1] / "config.json").read_text())["seed"] == 1
    assert not np.array_equal(*(weights(place)["params/head/bias"] for place in places))
