"""Every backbone by name. All but ours and the BatchNorm VGGs have the layers of their usual weights."""

from collections.abc import Callable
from functools import partial

from fer_jax.models.backbones import fast, inception, mobile, mobilefacenet, resnet, vgg
from fer_jax.models.stages import Stages

BACKBONES: dict[str, Callable[..., Stages]] = {
    "fast": fast.fast,
    "mobilefacenet": mobilefacenet.mobilefacenet,
    "mobilefacenet_relu6": partial(mobilefacenet.mobilefacenet, activation="relu6"),
    "mobilefacenet_tiny": mobilefacenet.tiny,
    **{f"vgg{depth}": partial(vgg.vgg, depth) for depth in (11, 16, 19)},
    **{f"vgg{depth}_bn": partial(vgg.normalized, depth) for depth in (11, 16, 19)},
    "alexnet": vgg.alexnet,
    "resnet18": partial(resnet.resnet, (2, 2, 2, 2), bottleneck=False),
    "resnet50": partial(resnet.resnet, (3, 4, 6, 3), bottleneck=True),
    "googlenet": inception.googlenet,
    "inception_v3": inception.inception_v3,
    "mobilenet": mobile.mobilenet,
    "squeezenet": mobile.squeezenet,
    "shufflenet": mobile.shufflenet,
    "xception": mobile.xception,
}
