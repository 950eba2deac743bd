"""Each of the papers' blocks alone, forward and backward in float32, beside PyTorch eager."""

import functools
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from fer_jax.cli import process


def milliseconds(*functions: Callable[[], object], rounds: int = 25) -> list[float]:
    """Median times, taken in turn so that a slow spell falls on all alike."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(rounds + 1):
        for function, taken in zip(functions, times, strict=True):
            # PyTorch's threads spin for a while after their work, and JAX's need waking.
            time.sleep(0.03)
            function()
            started = time.perf_counter()
            function()
            taken.append(time.perf_counter() - started)
    return [1e3 * statistics.median(taken[1:]) for taken in times]


def compare(ours: Any, theirs: Any, shapes: list[tuple[int, ...]], **keywords: bool) -> list[float]:
    import jax
    import torch

    inputs = [jax.random.normal(jax.random.key(i), shape) for i, shape in enumerate(shapes)]
    variables = jax.jit(functools.partial(ours.init, **keywords))(jax.random.key(0), *inputs)

    def forward(params: Any, *inputs: Any) -> Any:
        return ours.apply({**variables, "params": params}, *inputs, mutable="batch_stats", **keywords)[0]

    @jax.jit
    def both(cotangent: Any, *primals: Any) -> Any:
        outputs, pull_back = jax.vjp(forward, *primals)
        return outputs, pull_back(cotangent)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    theirs = theirs.to(device, memory_format=torch.channels_last)
    tensors = [torch.randn(shape, device=device).movedim(-1, 1).requires_grad_() for shape in shapes]
    cotangent, gradient = (
        jax.jit(forward)(variables["params"], *inputs),
        jax.tree.map(torch.randn_like, theirs(*tensors)),
    )

    def torch_both() -> None:
        torch.autograd.grad(theirs(*tensors), [*tensors, *theirs.parameters()], gradient)
        if device == "cuda":
            torch.cuda.synchronize()

    return milliseconds(lambda: jax.block_until_ready(both(cotangent, variables["params"], *inputs)), torch_both)


def main() -> None:
    process.restart_with_allocator_settings()
    process.tune_jax()
    from benchmarks import torch_blocks as peer
    from fer_jax import layers

    # The shapes are those of the papers' networks, at their largest and smallest.
    training = {"train": True}
    cases: list[tuple[Any, Any, list[tuple[int, ...]], dict[str, bool]]] = [
        (layers.Separable(512), peer.separable(512), [(128, 3, 3, 512)], training),
        (layers.CrossCompress(), peer.CrossCompress(64), [(7, 64), (7, 64)], {}),
        (layers.Pyramid(), peer.Pyramid(3, 24), [(128, 24, 24, 3)], {}),
        (layers.Pyramid(), peer.Pyramid(49, 24), [(128, 24, 24, 49)], {}),
        (layers.Pyramid(), peer.Pyramid(49, 3), [(128, 3, 3, 49)], {}),
        (layers.FeatureMapping(), peer.FeatureMapping(), [(128, 24, 24, 256), (128, 24, 24, 49)], {}),
        (layers.FeatureMapping(), peer.FeatureMapping(), [(128, 3, 3, 2048), (128, 3, 3, 49)], {}),
        (layers.DCWA(norm=True), peer.DCWA(256, 24), [(128, 24, 24, 256)], training),
        (layers.DCWA(norm=True), peer.DCWA(2048, 3), [(128, 3, 3, 2048)], training),
        (layers.CBAM(), peer.CBAM(64), [(128, 44, 44, 64)], {}),
        (layers.CBAM(3), peer.CBAM(512, 3), [(128, 2, 2, 512)], {}),
        (layers.BFN(), peer.BFN(64), [(128, 44, 44, 64)], training),
        (layers.BFN(), peer.BFN(256), [(128, 11, 11, 256)], training),
        (layers.IGN(), peer.IGN(64), [(128, 44, 44, 64)], training),
        (layers.IGN(), peer.IGN(256), [(128, 11, 11, 256)], training),
        (layers.Involution(7), peer.Involution(512, 7), [(8, 14, 14, 512)], training),
        (layers.Involution(3), peer.Involution(512, 3), [(128, 5, 5, 512)], training),
    ]
    print("| block | input | fer_jax, ms | PyTorch eager, ms | fer_jax is |\n|---|---|---|---|---|")
    for ours, theirs, shapes, keywords in cases:
        if (name := type(ours).__name__) in (sys.argv[1:] or [name]):
            own, other = compare(ours, theirs, shapes, **keywords)
            print(
                f"| {name} | {'x'.join(map(str, shapes[0]))} | {own:.3g} | {other:.3g} | {other / own:.2f}x |",
                flush=True,
            )


if __name__ == "__main__":
    main()
