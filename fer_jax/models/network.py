"""A network is a backbone, perhaps with a branch and a neck, under a head."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from fer_jax.errors import UserError, choose, require_one_of, require_range
from fer_jax.layers import Dropout, Separable, ops
from fer_jax.models import branch
from fer_jax.models.backbones import BACKBONES, vgg
from fer_jax.models.graph import FACS_TRIPLES, Graph, GraphHead, Triple
from fer_jax.models.stages import Backbone, Features

# The options that only some backbones have, by the backbones that have them.
_OPTIONS = {
    ("embedding",): ("mobilefacenet", "mobilefacenet_relu6"),
    ("widths",): ("fast",),
    ("last_pool",): ("vgg11", "vgg16", "vgg19"),
    ("norm", "cbam", "dense", "involution"): ("vgg11_bn", "vgg16_bn", "vgg19_bn"),
}


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The `model.*` keys, which docs/configuration.md describes."""

    backbone: str = "mobilefacenet"
    embedding: int = 512
    widths: tuple[int, ...] = (32, 96, 192, 256)
    last_pool: bool = True
    norm: str = "batch"
    cbam: bool = False
    dense: bool = False
    involution: bool = False
    branch: str = "none"
    branch_blocks: tuple[int, ...] = ()
    branch_features: int = 16
    branch_sigmoid: bool = True
    branch_norm: bool = True
    neck: str = "pool"
    dropout: float = 0.0
    head: str = "linear"
    cosine_scale: float = 64.0
    graph_features: int = 64
    graph_layers: int = 1
    triples: tuple[Triple, ...] = ()

    def __post_init__(self) -> None:
        require_one_of("model.backbone", self.backbone, BACKBONES)
        require_one_of("model.norm", self.norm, vgg.NORMS)
        require_one_of("model.branch", self.branch, ["none", *branch.VARIANTS])
        require_one_of("model.neck", self.neck, ["pool", "max", "separable", "mlp"])
        require_one_of("model.head", self.head, ["linear", "cosine", "graph"])
        require_range("model.dropout", self.dropout, 0, 0.99)
        for key in ("embedding", "branch_features", "graph_features", "graph_layers"):
            require_range(f"model.{key}", getattr(self, key), 1)
        require_range("each of model.widths", min(self.widths, default=0), 1)
        additions = [
            key for key in ("norm", "cbam", "dense", "involution") if getattr(self, key) != getattr(Architecture, key)
        ]
        if additions and not self.backbone.endswith("_bn"):
            raise UserError(f"model.{additions[0]} needs one of the vgg*_bn backbones, not {self.backbone}")

    def build_backbone(self) -> Backbone:
        own = [key for keys, names in _OPTIONS.items() if self.backbone in names for key in keys]
        return backbone(self.backbone, **{key: getattr(self, key) for key in own})


def backbone(name: str, **options: Any) -> Backbone:
    """A backbone alone. Calling it gives every stage's output by name."""
    return Backbone(tuple(choose("the backbone", name, BACKBONES)(**options).items()), name="backbone")


class Output(NamedTuple):
    logits: Float[Array, "batch classes"]
    features: Features
    """Every stage's output, and the vector that the head reads as "embedding"."""


class CosineHead(nn.Module):
    """The cosine between an embedding and each class's vector, for `losses.arcface`."""

    classes: int

    @nn.compact
    def __call__(self, x: Float[Array, "batch embedding"]) -> Float[Array, "batch classes"]:
        def unit(vectors: Array, axis: int) -> Array:
            return vectors / jnp.sqrt(jnp.square(vectors).sum(axis, keepdims=True) + 1e-12)

        kernel = self.param("kernel", nn.initializers.lecun_normal(), (x.shape[-1], self.classes))
        return jnp.matmul(unit(x.astype(jnp.float32), 1), unit(kernel, 0), precision="highest")


class Network(nn.Module):
    """Normalised images to logits. Everything particular to the classes is in the parameters under "head"."""

    architecture: Architecture
    classes: tuple[str, ...]

    @nn.nowrap
    def graph_head(self) -> GraphHead:
        spec = self.architecture
        graph = Graph(self.classes, spec.triples or FACS_TRIPLES)
        return GraphHead(graph, spec.graph_features, spec.graph_layers, name="head")

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width channels"], *, train: bool) -> Output:
        spec = self.architecture
        main = spec.build_backbone()
        if spec.branch == "none":
            features = main(images, train=train)
        else:
            blocks = spec.branch_blocks or branch.PARTITIONS.get(spec.backbone, ())
            features = branch.Branch(
                spec.branch,
                blocks,
                spec.branch_features,
                sigmoid_mask=spec.branch_sigmoid,
                own_stem=spec.backbone == "inception_v3",
                norm=spec.branch_norm,
                name="branch",
            )(main, images, train=train)

        last = main.stages[-1][0]
        vectors = [self._neck(features[last], train)] if last in features else []
        vectors += [features["branch"].astype(jnp.float32).mean((1, 2))] if "branch" in features else []
        embedding = jnp.concatenate(vectors, axis=-1)
        x = Dropout(spec.dropout, name="dropout")(embedding, train=train)
        if spec.head == "graph":
            logits = self.graph_head()(x)
        elif spec.head == "cosine":
            logits = spec.cosine_scale * CosineHead(len(self.classes), name="head")(x)
        else:
            # Near zero, so as not to trip paper 2's gate. At a tenth of this, Adam barely moves for 100 steps.
            logits = nn.Dense(len(self.classes), kernel_init=nn.initializers.normal(0.01), name="head")(x)
        return Output(logits, features | {"embedding": embedding})

    @nn.nowrap
    def _neck(self, x: Array, train: bool) -> Array:
        if self.architecture.neck == "mlp":
            x = x.reshape(x.shape[0], -1)
            for i in range(2):
                x = nn.relu(nn.Dense(4096, dtype=x.dtype, name=f"neck{i}")(Dropout(0.5 * i)(x, train=train)))
            return x.astype(jnp.float32)
        if self.architecture.neck == "max":
            return ops.global_max(x.astype(jnp.float32))
        if self.architecture.neck == "separable":
            x = Separable(512, name="neck")(x, train=train)
        return x.astype(jnp.float32).mean((1, 2))
