"""Which images each step sees, and getting them to the devices. The order depends only on seed and step."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from fer_jax.data.packed import FaceSet


@functools.lru_cache(maxsize=16)
def _shuffle(seed: int, count: int, epoch: int, lap: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, lap]).permutation(count)


@dataclasses.dataclass(frozen=True)
class Order:
    """An epoch shows every image once, and fills its last batch from a further shuffle."""

    positions: np.ndarray
    batch_size: int
    steps_per_epoch: int
    seed: int

    def batches(self, steps: range) -> np.ndarray:
        """[steps, batch] positions, for steps within one epoch."""
        epoch, first = divmod(steps.start, self.steps_per_epoch)
        count, start, stop = len(self.positions), first * self.batch_size, (first + len(steps)) * self.batch_size
        chosen = [
            _shuffle(self.seed, count, epoch, lap)[max(start - lap * count, 0) : stop - lap * count]
            for lap in range(start // count, -(-stop // count))
        ]
        return self.positions[np.concatenate(chosen)].reshape(len(steps), -1)


def read_sharded(faces: FaceSet, positions: np.ndarray, sharding: jax.sharding.Sharding) -> Array:
    """Faces on the devices, of which each process reads only those for its own."""

    def read(part: Any) -> np.ndarray:
        return faces.read(positions[part[: positions.ndim]])

    return jax.make_array_from_callback((*positions.shape, *faces.pack.shape), sharding, read)


class Feed:
    """Batches for several steps at a time, divided among the mesh's devices along the batch.

    A resident set is on every device as `pool`, and a batch holds positions in it. Otherwise a batch holds the
    pixels, which grain's threads read ahead.
    """

    def __init__(self, faces: FaceSet, order: Order, mesh: jax.sharding.Mesh, capacity: int, stream: bool) -> None:
        self.faces, self.order, self.capacity = faces, order, capacity
        self.sharding = jax.NamedSharding(mesh, jax.P(None, *mesh.axis_names))
        self.pool = (
            None if stream else jax.device_put(faces.read(np.arange(len(faces))), jax.NamedSharding(mesh, jax.P()))
        )

    def _load(self, steps: range) -> tuple[Array, Array]:
        # Padded to one shape, so that a short run of steps at an epoch's end needs no compilation.
        positions = np.pad(self.order.batches(steps), ((0, self.capacity - len(steps)), (0, 0)), "edge")
        targets = self.faces.targets[positions]
        if self.pool is None:
            images = read_sharded(self.faces, positions, self.sharding)
        else:
            images = jax.device_put(positions.astype(np.int32), self.sharding)
        return images, jax.make_array_from_callback(targets.shape, self.sharding, lambda part: targets[part])

    def chunks(self, runs: Sequence[range]) -> Iterator[tuple[Array, Array]]:
        """Images and targets for each run of steps."""
        if self.pool is not None:
            yield from map(self._load, runs)
            return
        import grain

        options = grain.ReadOptions(num_threads=2, prefetch_buffer_size=2)
        yield from grain.MapDataset.source(runs).map(self._load).to_iter_dataset(options)
