"""timm, torchvision and face-recognition weights, from the Hugging Face hub or a file."""

import dataclasses
import re
from pathlib import Path

import numpy as np
from jaxtyping import PyTree

from fer_jax import files, hub
from fer_jax.errors import UserError
from fer_jax.models import tensors, torch_files, torch_names

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_SYMMETRIC = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
# A tensor that only this layout has, whose first axis is the embedding's width.
_FACE_LAYOUTS = {
    "linear.weight": "mobilefacenet",
    "conv3.weight": "mobilefacenet_relu6",
    "layer4.1.conv2.weight": "resnet18",
}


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
            name: tensor
            for name, tensor in torch_files.read(self.path).items()
            if not name.startswith(torch_names.CLASSIFIERS) and not name.endswith("num_batches_tracked")
        }
        if self.backbone.endswith(("_bn", "_relu6")):
            _fold_biases(found)
        if self.backbone == "mobilefacenet" and "linear.weight" in found:
            found["linear.weight"] = found["linear.weight"][..., None, None]
        expected = {name: _torch_shape(ours[path].shape) for name, path in paths.items()}
        tensors.require_match(self.path, {name: tensor.shape for name, tensor in found.items()}, expected)
        for name, tensor in found.items():
            ours[paths[name]] = tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor
        return {"batch_stats": {}, **tensors.unflatten(ours)}


def _torch_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[3], shape[2], *shape[:2]) if len(shape) == 4 else shape


def _fold_biases(found: dict[str, np.ndarray]) -> None:
    """Moves the bias of a convolution into the running mean of the BatchNorm after it."""
    for name, mean in list(found.items()):
        match = re.fullmatch(r"features\.(\d+)\.running_mean", name)
        bias = f"features.{int(match[1]) - 1}.bias" if match else "conv3.bias" * (name == "bn.running_mean")
        if bias in found and found[bias].shape == mean.shape:
            found[name] = mean - found.pop(bias)


def find(backbone: str, source: str) -> Pretrained:
    """`source` is a safetensors or PyTorch file, or a hub name such as "timm/resnet18.a1_in1k".

    The normalisation comes from the `config.json` that timm keeps beside its weights, or else is the usual one.
    """
    if backbone not in torch_names.TABLES:
        raise UserError(f"model.weights: {backbone} has no published weights; leave the key empty")
    path = Path(source).expanduser()
    if not path.is_file():
        if source.endswith((".safetensors", *torch_files.PICKLED)) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
            raise UserError(f"model.weights: {source} is neither a file nor a hub name such as timm/vgg16.tv_in1k")
        hub.download(source, "config.json", "--config.model.weights")
        path = hub.download(source, "model.safetensors", "--config.model.weights")
    symmetric = ("googlenet", "inception_v3", "mobilefacenet", "mobilenet", "xception")
    mean, std = _SYMMETRIC if backbone in symmetric else _IMAGENET
    beside = path.with_name("config.json")
    stated = files.read_json(beside).get("pretrained_cfg", {}) if beside.is_file() else {}
    return Pretrained(backbone, path, tuple(stated.get("mean", mean)), tuple(stated.get("std", std)))


def face_checkpoint(source: str) -> tuple[Pretrained, int]:
    """A face-recognition checkpoint, whose backbone is told from its tensors' names; and its embedding's width."""
    path = Path(source).expanduser()
    if not path.is_file():
        raise UserError(f"pretrain.checkpoint: no file at {path}")
    found = torch_files.read(path)
    for name, backbone in _FACE_LAYOUTS.items():
        if name in found and found[name].ndim:
            return find(backbone, str(path)), len(found[name])
    raise UserError(f"{path} is neither TreB1eN's nor foamliu's MobileFaceNet, nor a ResNet18 in torchvision's naming")
