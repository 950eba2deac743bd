"""timm and torchvision weights, from the Hugging Face hub or a safetensors file, without PyTorch."""

import dataclasses
import re
from pathlib import Path

import numpy as np
from jaxtyping import PyTree

from fer_jax import files, hub
from fer_jax.errors import UserError
from fer_jax.models import tensors, torch_names

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_SYMMETRIC = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A checkpoint on disk, and the normalisation that it was trained with."""

    backbone: str
    path: Path
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def load_into(self, variables: PyTree) -> PyTree:
        """`variables` with their backbone replaced. They are a `Network`'s or a bare `Backbone`'s."""
        ours = tensors.flatten(variables)
        prefix = "backbone/" if "backbone" in variables["params"] else ""
        matches = {path: re.fullmatch(f"(?:params|batch_stats)/{prefix}(.*)", path) for path in ours}
        paths = {torch_names.torch_name(self.backbone, match[1]): path for path, match in matches.items() if match}
        found = {
            name: tensor.astype(np.float32)
            for name, tensor in tensors.read(self.path).items()
            if not name.startswith(torch_names.CLASSIFIERS) and not name.endswith("num_batches_tracked")
        }
        if self.backbone.endswith("_bn"):
            _fold_biases(found)
        expected = {name: _torch_shape(ours[path].shape) for name, path in paths.items()}
        tensors.require_match(self.path, {name: tensor.shape for name, tensor in found.items()}, expected)
        for name, tensor in found.items():
            ours[paths[name]] = tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor
        return {"batch_stats": {}, **tensors.unflatten(ours)}


def _torch_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[3], shape[2], *shape[:2]) if len(shape) == 4 else shape


def _fold_biases(found: dict[str, np.ndarray]) -> None:
    """Moves the bias of each VGG convolution into the running mean of the BatchNorm after it."""
    for name, mean in list(found.items()):
        match = re.fullmatch(r"features\.(\d+)\.running_mean", name)
        bias = f"features.{int(match[1]) - 1}.bias" if match else ""
        if bias in found and found[bias].shape == mean.shape:
            found[name] = mean - found.pop(bias)


def find(backbone: str, source: str) -> Pretrained:
    """`source` is a safetensors file, or a hub name such as "timm/resnet18.a1_in1k".

    The normalisation comes from the `config.json` that timm keeps beside its weights, or else is the usual one.
    """
    if backbone not in torch_names.TABLES:
        raise UserError(f"model.weights: {backbone} has no timm or torchvision weights; leave the key empty")
    path = Path(source).expanduser()
    if not path.is_file():
        if source.endswith(".safetensors") or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
            raise UserError(f"model.weights: {source} is neither a file nor a hub name such as timm/vgg16.tv_in1k")
        hub.download(source, "config.json", "--config.model.weights")
        path = hub.download(source, "model.safetensors", "--config.model.weights")
    mean, std = _SYMMETRIC if backbone in ("googlenet", "inception_v3", "mobilenet", "xception") else _IMAGENET
    beside = path.with_name("config.json")
    stated = files.read_json(beside).get("pretrained_cfg", {}) if beside.is_file() else {}
    return Pretrained(backbone, path, tuple(stated.get("mean", mean)), tuple(stated.get("std", std)))
