"""What timm, torchvision and two MobileFaceNet projects call each backbone's layers.

A table is a list of substitutions, applied in order to a layer's path here, such as "layer1_0/unit2/norm".
"""

import re
from collections.abc import Callable, Sequence

Table = Sequence[tuple[str, str | Callable[[re.Match[str]], str]]]

CLASSIFIERS = ("fc.", "feature.", "classifier.", "head.", "pre_logits.", "AuxLogits.", "aux1.", "aux2.")
"""The only tensors of a checkpoint that go unused, beside BatchNorm's step counters."""


def _features(first: Sequence[int], step: int = 2) -> Table:
    """For a torchvision `features` list, from the place of each block's first convolution."""
    return [
        (
            r"block(\d)/(conv|norm)(\d?)",
            lambda m: f"features.{first[int(m[1]) - 1] + step * int(m[3] or 0) + (m[2] == 'norm')}",
        )
    ]


def _pair(pattern: str, conv: str, norm: str) -> Table:
    return [(f"{pattern}/conv", conv), (f"{pattern}/norm", norm)]


def _xception_unit(match: re.Match[str]) -> str:
    # Each block is a list of ReLU, convolution, norm, and so on; the first block starts without the ReLU.
    place = 3 * int(match[3]) + (match[1] != "1") + (match[4] == "/norm")
    part = {None: ".conv1", "/conv": ".pointwise", "/norm": ""}[match[4]]
    return f"block{match[1]}.rep.{place}{part}"


_RESNET: Table = [
    ("stem/", ""),
    *_pair(r"unit(\d)", r"conv\1", r"bn\1"),
    *_pair("shortcut", "downsample.0", "downsample.1"),
    ("_", "."),
]
_INCEPTION_STEM = {
    "first_1": "1a_3x3",
    "first_2": "2a_3x3",
    "first_3": "2b_3x3",
    "second_1": "3b_1x1",
    "second_2": "4a_3x3",
}

_FIRST_UNITS = {"1": 0, "2": 5, "3": 6, "4": 12, "5": 13}
_RESIDUALS = {"1": "conv_3", "3": "conv_4", "5": "conv_5"}


def _treb1en_unit(match: re.Match[str]) -> str:
    strided = {"1_0": "conv_23", "2_0": "conv_34", "4_0": "conv_45"}.get(f"{match[1]}_{match[2]}")
    return strided or f"{_RESIDUALS[match[1]]}.model.{int(match[2]) - (match[1] == '1')}"


TABLES: dict[str, Table] = {
    # TreB1eN/InsightFace_Pytorch
    "mobilefacenet": [
        *_pair("embed/project", "linear", "bn"),
        ("embed/depthwise", "conv_6_dw"),
        ("widen/expand", "conv_6_sep"),
        ("stem/full", "conv1"),
        ("stem/depthwise", "conv2_dw"),
        (r"group(\d)_(\d)", _treb1en_unit),
        ("expand", "conv"),
        ("depthwise", "conv_dw"),
        ("norm", "bn"),
    ],
    # foamliu/MobileFaceNet
    "mobilefacenet_relu6": [
        *_pair("embed/project", "conv3", "bn"),
        *_pair("embed/depthwise", "gdconv.depthwise", "gdconv.bn"),
        *_pair("widen/expand", "conv2.0", "conv2.1"),
        *_pair("stem/full", "conv1.0", "conv1.1"),
        *_pair("stem/depthwise", "dw_conv.depthwise", "dw_conv.bn1"),
        *_pair("stem/pointwise", "dw_conv.pointwise", "dw_conv.bn2"),
        (r"group(\d)_(\d)", lambda m: f"features.{_FIRST_UNITS[m[1]] + int(m[2])}"),
        *_pair("/expand", ".conv.0.0", ".conv.0.1"),
        *_pair("/depthwise", ".conv.1.0", ".conv.1.1"),
        *_pair("/project", ".conv.2", ".conv.3"),
    ],
    "alexnet": _features((0, 3, 6, 8, 10)),
    "vgg11": _features((0, 3, 6, 11, 16)),
    "vgg16": _features((0, 5, 10, 17, 24)),
    "vgg19": _features((0, 5, 10, 19, 28)),
    "vgg11_bn": _features((0, 4, 8, 15, 22), step=3),
    "vgg16_bn": _features((0, 7, 14, 24, 34), step=3),
    "vgg19_bn": _features((0, 7, 14, 27, 40), step=3),
    "resnet18": _RESNET,
    "resnet50": _RESNET,
    "googlenet": [
        ("stem/first", "conv1"),
        (r"stem/second_(\d)", lambda m: f"conv{int(m[1]) + 1}"),
        (r"_(\d)", lambda m: f".{int(m[1]) - 1}"),
        ("branch4", "branch4.1"),
        ("norm", "bn"),
    ],
    "inception_v3": [(r"stem/(\w+)", lambda m: f"Conv2d_{_INCEPTION_STEM[m[1]]}"), ("mixed", "Mixed"), ("norm", "bn")],
    "mobilenet": [
        (r"group(\d)_(\d)/separable", r"blocks.\1.\2"),
        *_pair("stem/unit", "conv_stem", "bn1"),
        *_pair("depthwise", "conv_dw", "bn1"),
        *_pair("pointwise", "conv_pw", "bn2"),
    ],
    "squeezenet": [
        ("stem/conv", "features.0"),
        (r"fire(\d)", lambda m: f"features.{(3, 4, 6, 7, 9, 10, 11, 12)[int(m[1]) - 2]}"),
    ],
    "shufflenet": [
        *_pair("stem/unit", "conv1.0", "conv1.1"),
        *_pair("widen/unit", "conv5.0", "conv5.1"),
        *_pair("left_depthwise", "branch1.0", "branch1.1"),
        *_pair("left_pointwise", "branch1.2", "branch1.3"),
        *_pair("right_first", "branch2.0", "branch2.1"),
        *_pair("right_depthwise", "branch2.3", "branch2.4"),
        *_pair("right_pointwise", "branch2.5", "branch2.6"),
        ("_", "."),
    ],
    "xception": [
        *_pair(r"stem/unit(\d)", r"conv\1", r"bn\1"),
        *_pair("shortcut", "skip", "skipbn"),
        (r"block(\d+)/(depthwise|pointwise)(\d)(/conv|/norm)?", _xception_unit),
        (r"(widen/\w+)(\d)", lambda m: f"{m[1]}{int(m[2]) + 3}"),
        (r"widen/depthwise(\d)", r"conv\1.conv1"),
        *_pair(r"widen/pointwise(\d)", r"conv\1.pointwise", r"bn\1"),
    ],
}

_TENSORS = {"kernel": "weight", "scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}


def torch_name(backbone: str, path: str) -> str:
    """The checkpoint's name for the tensor at `path` within the backbone."""
    layer, tensor = path.rsplit("/", 1)
    for pattern, replacement in TABLES[backbone]:
        layer = re.sub(pattern, replacement, layer)
    if tensor == "slope":
        layer, tensor = layer.removesuffix("bn") + "prelu", "weight"
    return f"{layer.replace('/', '.')}.{_TENSORS.get(tensor, tensor)}"
