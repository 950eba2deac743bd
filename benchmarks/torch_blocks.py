"""The papers' blocks as a PyTorch user would write them, from the same definitions as ours."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def conv_norm(
    inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1, *after: nn.Module
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), *after)


def separable(channels: int) -> nn.Module:
    depthwise = conv_norm(channels, channels, 3, 1, channels, nn.Hardswish())
    return nn.Sequential(depthwise, conv_norm(channels, 512, 1, 1, 1, nn.ReLU()))


def _bottleneck_mlp(channels: int) -> nn.Module:
    hidden = max(channels // 16, 1)
    return nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels))


def _summary(x: Tensor) -> Tensor:
    return torch.stack([x.amax(1), x.mean(1)], 1)


class CBAM(nn.Module):
    def __init__(self, channels: int, size: int = 7) -> None:
        super().__init__()
        self.mlp, self.spatial = _bottleneck_mlp(channels), nn.Conv2d(2, 1, size, padding=size // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x * (self.mlp(x.mean((2, 3))) + self.mlp(x.amax((2, 3)))).sigmoid()[..., None, None]
        return x * self.spatial(_summary(x)).sigmoid()


class Pyramid(nn.Module):
    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        self.paths = nn.ModuleList(nn.Conv2d(channels, 16, 3, padding=d, dilation=d) for d in (1, 2, 3))
        self.scale = nn.Parameter(torch.ones(1, channels, side, side))
        self.bias = nn.Parameter(torch.zeros(1, channels, side, side))
        self.mlp = _bottleneck_mlp(49)

    def forward(self, x: Tensor) -> Tensor:
        sifted = (x * self.scale + self.bias).amax(1, keepdim=True).tanh()
        x = torch.cat([*(path(x).sigmoid() for path in self.paths), sifted], 1)
        return x * self.mlp(x.mean((2, 3))).relu()[..., None, None]


class FeatureMapping(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 3, padding=1)

    def forward(self, x: Tensor, guide: Tensor) -> Tensor:
        return x * self.conv(_summary(guide)).sigmoid()


class DCWA(nn.Module):
    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        self.paths = nn.ModuleList(nn.Conv2d(channels, channels // 4, size) for size in ((side, 1), (1, side)))
        self.expand = nn.Sequential(nn.Linear(channels // 4, channels, bias=False), nn.BatchNorm1d(channels))

    def forward(self, x: Tensor) -> Tensor:
        gate = self.expand(sum(path(x).relu().mean((2, 3)) for path in self.paths)) + 3
        return x * gate.sigmoid()[..., None, None]


class BFN(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.batch = nn.BatchNorm2d(channels // 2)
        self.scale, self.bias, self.threshold = (
            nn.Parameter(torch.full((channels // 2, 1, 1), v)) for v in (1.0, 0.0, 0.0)
        )

    def forward(self, x: Tensor) -> Tensor:
        first, rest = x.chunk(2, 1)
        rest = rest * (self.scale * (rest.square().mean((2, 3), keepdim=True) + 1e-5).rsqrt()) + self.bias
        return torch.cat([self.batch(first).relu(), torch.maximum(rest, self.threshold)], 1)


class IGN(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.GroupNorm(groups, channels // 2) for groups in (channels // 2, 16))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([norm(half) for norm, half in zip(self.norms, x.chunk(2, 1), strict=True)], 1).relu()


class Involution(nn.Module):
    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.size = size
        reduce = conv_norm(channels, channels // 4, 1, 1, 1, nn.ReLU())
        self.kernels = nn.Sequential(reduce, nn.Conv2d(channels // 4, channels // 16 * size**2, 1))

    def forward(self, x: Tensor) -> Tensor:
        patches = F.unfold(x, self.size, padding=self.size // 2).reshape(len(x), -1, 16, self.size**2, *x.shape[2:])
        return (patches * self.kernels(x).reshape(len(x), -1, 1, self.size**2, *x.shape[2:])).sum(3).flatten(1, 2)


class CrossCompress(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.weights, self.bias = (
            nn.Parameter(torch.randn(4, features) / features),
            nn.Parameter(torch.zeros(2, features)),
        )

    def forward(self, item: Tensor, entity: Tensor) -> tuple[Tensor, Tensor]:
        vv, ev, ve, ee = self.weights[..., None]
        return entity @ vv * item + item @ ev * entity + self.bias[
            0
        ], entity @ ve * item + item @ ee * entity + self.bias[1]
