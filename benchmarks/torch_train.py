"""Times PyTorch's bare training step: one batch already on the device, no augmentation and no penalty."""

import argparse
import json
import statistics
import time

import torch

from benchmarks.torch_networks import NETWORKS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("--shape", type=int, nargs=4, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--optimizer", choices=("sgd", "adam", "muon"), required=True)
    parser.add_argument("--precision", choices=("float32", "bfloat16"), required=True)
    parser.add_argument("--mode", choices=("eager", "compiled"), required=True)
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")
    model = NETWORKS[options.network]().to(device, memory_format=torch.channels_last)
    if options.optimizer == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=5e-4, fused=True)
    else:
        # Adam also stands in for Muon, which costs more.
        optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    if options.mode == "compiled":
        model = torch.compile(model, mode="reduce-overhead" if device == "cuda" else None)
    images = torch.randn(options.shape, device=device).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(7, options.shape[:1], device=device)

    def seconds_per_step(steps: int) -> float:
        started = time.perf_counter()
        for _ in range(steps):
            with torch.autocast(device, torch.bfloat16, enabled=options.precision == "bfloat16"):
                loss = torch.nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()
        return (time.perf_counter() - started) / steps

    first = seconds_per_step(1)
    median = statistics.median(seconds_per_step(options.steps) for _ in range(5))
    memory = {"memory": torch.cuda.max_memory_allocated() / 1e9} if device == "cuda" else {}
    print(json.dumps({"rate": len(images) / median, "compile": max(first - median, 0), **memory}))


if __name__ == "__main__":
    main()
