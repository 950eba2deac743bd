"""The benchmark's networks in PyTorch."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks import torch_blocks as blocks
from benchmarks.torch_blocks import conv_norm

_VGG_WIDTHS = (64, 128, 256, 512, 512)


def _head(features: int, classes: int = 7) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(features, classes)]


class _Sum(nn.Module):
    def __init__(self, *paths: nn.Module) -> None:
        super().__init__()
        self.first, self.second = paths

    def forward(self, x: Tensor) -> Tensor:
        return self.first(x) + self.second(x)


def mobilefacenet(classes: int = 7) -> nn.Module:
    def prelu(inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1) -> nn.Module:
        return conv_norm(inputs, outputs, size, stride, groups, nn.PReLU(outputs))

    layers, inputs = [prelu(3, 64, 3, 2), prelu(64, 64, 3, 1, 64)], 64
    # Hidden width, output width and stride of each bottleneck.
    table = [
        (128, 64, 2),
        *[(128, 64, 1)] * 4,
        (256, 128, 2),
        *[(256, 128, 1)] * 6,
        (512, 128, 2),
        *[(256, 128, 1)] * 2,
    ]
    for hidden, outputs, stride in table:
        body = nn.Sequential(
            prelu(inputs, hidden), prelu(hidden, hidden, 3, stride, hidden), conv_norm(hidden, outputs)
        )
        layers.append(body if stride > 1 else _Sum(body, nn.Identity()))
        inputs = outputs
    embed = [nn.Conv2d(512, 512, 7, groups=512, bias=False), nn.BatchNorm2d(512), conv_norm(512, 512)]
    return nn.Sequential(*layers, prelu(128, 512), *embed, *_head(512, classes))


def _vgg(repeats: tuple[int, ...], unit: Callable[[int, int], nn.Module], inputs: int = 3) -> list[nn.Module]:
    layers = []
    for width, count in zip(_VGG_WIDTHS, repeats, strict=True):
        layers += [unit(width if i else inputs, width) for i in range(count)] + [nn.MaxPool2d(2)]
        inputs = width
    return layers


def _normed(inputs: int, outputs: int) -> nn.Module:
    return conv_norm(inputs, outputs, 3, 1, 1, nn.ReLU())


def vgg19() -> nn.Module:
    return nn.Sequential(*_vgg((2, 2, 4, 4, 4), _normed), *_head(512))


def focal() -> nn.Module:
    trunk = _vgg((2, 2, 3, 3, 3), lambda inputs, outputs: nn.Sequential(nn.Conv2d(inputs, outputs, 3, 1, 1), nn.ReLU()))
    return nn.Sequential(*trunk[:-1], blocks.separable(512), *_head(512))


class Graph(nn.Module):
    """Paper 3's recognition task. Ours also runs the graph task, every third step."""

    def __init__(self) -> None:
        super().__init__()
        self.faces = nn.Sequential(*_vgg((1, 1, 2, 2, 2), _normed, inputs=1), *_head(512, 64), nn.ReLU())
        self.embedding, self.cross = nn.Parameter(torch.randn(2, 7, 64)), blocks.CrossCompress(64)

    def forward(self, x: Tensor) -> Tensor:
        return self.faces(x) @ self.cross(*self.embedding)[0].T / 8


def _bottleneck(inputs: int, width: int, stride: int) -> nn.Module:
    body = nn.Sequential(
        conv_norm(inputs, width, 1, 1, 1, nn.ReLU()),
        conv_norm(width, width, 3, stride, 1, nn.ReLU()),
        conv_norm(width, 4 * width),
    )
    return nn.Sequential(
        _Sum(body, nn.Identity() if inputs == 4 * width else conv_norm(inputs, 4 * width, 1, stride)), nn.ReLU()
    )


class Branch(nn.Module):
    """ResNet50 at 96 px, with paper 4's branch."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv_norm(3, 64, 7, 2, 1, nn.ReLU()), nn.MaxPool2d(3, 2, 1))
        self.blocks, self.head = nn.ModuleList(), nn.Linear(2048 + 49, 7)
        inputs, side, guide = 64, 24, 3
        for width, count in zip((64, 64, 128, 128, 256, 256, 256, 512, 512, 512), (1, *[2] * 6, 1, 1, 1), strict=True):
            stride = 2 if inputs == 2 * width else 1
            main = nn.Sequential(_bottleneck(inputs, width, stride), *[_bottleneck(4 * width, width, 1)] * (count - 1))
            pyramid = nn.Sequential(blocks.Pyramid(guide, side), nn.BatchNorm2d(49))
            self.blocks.append(nn.ModuleList([pyramid, blocks.FeatureMapping(), blocks.DCWA(inputs, side), main]))
            inputs, side, guide = 4 * width, side // stride, 49

    def forward(self, guide: Tensor) -> Tensor:
        x = self.stem(guide)
        for pyramid, mapping, dcwa, main in self.blocks:
            guide = pyramid(F.avg_pool2d(guide, guide.shape[2] // x.shape[2]))
            x = main(dcwa(mapping(x, guide)))
        return self.head(torch.cat([x.mean((2, 3)), guide.mean((2, 3))], 1))


class _Dense(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_normed(512 * i or inputs, 512) for i in range(4))

    def forward(self, x: Tensor) -> Tensor:
        outputs: list[Tensor] = []
        for layer in self.layers:
            outputs.append(layer(torch.cat(outputs, 1) if outputs else x))
        return outputs[-1]


def involution() -> nn.Module:
    """Paper 5's network for FER2013."""
    layers: list[nn.Module] = []
    for block, (inputs, width, count) in enumerate(zip((3, *_VGG_WIDTHS), _VGG_WIDTHS, (2, 2, 4, 0, 0), strict=False)):
        for i in range(count):
            layers += [nn.Conv2d(width if i else inputs, width, 3, 1, 1), blocks.BFN(width)]
        layers += [] if count else [_Dense(inputs)]
        layers += [blocks.CBAM(width, 3 if block == 4 else 7), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Dropout(0.5), *_head(512))


def fast(classes: int = 7) -> nn.Module:
    def unit(inputs: int, outputs: int, *pool: nn.Module) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, 1, 1, bias=False), *pool, nn.BatchNorm2d(outputs), nn.Hardswish()
        )

    pool = nn.MaxPool2d(2, ceil_mode=True)
    layers = [unit(1, 32, pool)]
    for inputs, width in ((32, 96), (96, 192), (192, 256)):
        layers += [
            unit(inputs, width, pool),
            _Sum(nn.Sequential(unit(width, width), unit(width, width)), nn.Identity()),
        ]
    return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(256, classes))


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "mobilefacenet": mobilefacenet,
    "vgg19": vgg19,
    "fast": fast,
    "stage1": lambda: mobilefacenet(classes=2000),
    "focal": focal,
    "graph": Graph,
    "branch": Branch,
    "involution": involution,
}
