"""Devices and processes: who computes, and who writes."""

import contextvars
import os
import queue
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import PyTree

from fer_jax.errors import UserError
from fer_jax.layers import BATCH_AXIS

T = TypeVar("T")
Devices = Sequence[Any]

# XLA's own graphs leave out convolutions and loops, and run their kernels in turn, though few of ours fill a GPU.
CUDA_GRAPH = {
    "xla_gpu_enable_command_buffer": "CONVOLUTION,FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONDITIONAL,WHILE",
    "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
}


def visible(count: int = 0) -> Devices:
    """Every device of every process, or the first `count`."""
    if count > jax.device_count() or (count and jax.process_count() > 1):
        raise UserError(f"train.devices is {count}; here it can be 0 (all) or, on one host, up to {jax.device_count()}")
    return jax.devices()[: count or None]


def mesh(devices: Devices) -> jax.sharding.Mesh:
    return jax.sharding.Mesh(np.array(devices), (BATCH_AXIS,))


def use_cuda_graph() -> bool:
    """Only on a lone GPU, since it is untried beside others. A user's own settings for graphs win."""
    alone = [device.platform for device in jax.devices()] == ["gpu"]
    return alone and "command_buffer" not in os.environ.get("XLA_FLAGS", "")


def require_divisible(key: str, batch_size: int, devices: Devices) -> None:
    count = len(devices)
    if batch_size % count:
        below = batch_size // count * count
        nearest = " or ".join(str(size) for size in (below, below + count) if size)
        raise UserError(f"{key} is {batch_size}, which does not divide among {count} devices; use {nearest}")


def replicate(tree: PyTree, mesh: jax.sharding.Mesh) -> PyTree:
    """Copies values that every process holds to every device."""
    sharding = jax.NamedSharding(mesh, jax.P())
    return jax.tree.map(lambda leaf: jax.make_array_from_process_local_data(sharding, np.array(leaf)), tree)


def is_writer() -> bool:
    """One process writes everything but checkpoints."""
    return jax.process_index() == 0


def anywhere(*flags: bool) -> list[bool]:
    """Whether each flag is set in any process. Every process must call it, and waits for the others."""
    if jax.process_count() == 1:
        return list(flags)
    return multihost_utils.process_allgather(np.array(flags)).any(0).tolist()


def shares(devices: Devices, jobs: int) -> list[Devices]:
    """How `run_all` divides devices: one to a job, unless there is only one job or there are several hosts."""
    return [[device] for device in devices] if jobs > 1 and jax.process_count() == 1 else [devices]


def run_all(jobs: Sequence[Callable[[Devices], T]], devices: Devices) -> list[T]:
    """Runs independent jobs side by side. After a failure, those under way finish and no more start."""
    groups = shares(devices, len(jobs))
    if len(groups) == 1:
        return [job(groups[0]) for job in jobs]
    free: queue.Queue[Devices] = queue.Queue()
    for group in groups:
        free.put(group)
    failures: list[BaseException] = []

    def run(job: Callable[[Devices], T]) -> T:
        if failures:
            raise failures[0]
        group = free.get()
        try:
            with jax.default_device(group[0]):
                return job(group)
        except BaseException as error:
            failures.append(error)
            raise
        finally:
            free.put(group)

    with ThreadPoolExecutor(len(groups)) as pool:
        futures = [pool.submit(contextvars.copy_context().run, run, job) for job in jobs]
    return [future.result() for future in futures]
