"""Classification losses. Each returns one float32 value per example."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

Logits = Float[Array, "batch classes"]
Labels = Int[Array, " batch"]
Losses = Float[Array, " batch"]


def cross_entropy(logits: Logits, labels: Labels | Logits, smoothing: float = 0.0) -> Losses:
    """Against class numbers or distributions. `smoothing` of each label is shared evenly among all classes."""
    shares = labels if labels.ndim == logits.ndim else jax.nn.one_hot(labels, logits.shape[-1])
    return optax.softmax_cross_entropy(logits.astype(jnp.float32), optax.smooth_labels(shares, smoothing))


def distillation(logits: Logits, teacher_logits: Logits, temperature: float = 2.0) -> Losses:
    """The divergence from a teacher's softened answer, times the temperature squared (Hinton et al. 2015)."""
    student, teacher = (jax.nn.log_softmax(z.astype(jnp.float32) / temperature) for z in (logits, teacher_logits))
    return temperature**2 * optax.losses.kl_divergence_with_log_targets(student, teacher)


def sigmoid_cross_entropy(logits: Logits, labels: Labels) -> Losses:
    """Each class as its own yes-or-no question, summed."""
    targets = jax.nn.one_hot(labels, logits.shape[-1])
    return optax.sigmoid_binary_cross_entropy(logits.astype(jnp.float32), targets).sum(-1)


def arcface(cosines: Logits, labels: Labels, scale: float = 64.0, margin: float = 0.5) -> Losses:
    """Cross-entropy after adding an angular margin to the true class (Deng et al. 2019)."""
    cosines = cosines.astype(jnp.float32)
    cosine = jnp.take_along_axis(cosines, labels[:, None], axis=-1)
    # The floor comes before the root, whose slope is infinite at a cosine of +-1.
    sine = jnp.sqrt(jnp.maximum(1 - cosine**2, 1e-7))
    widened = cosine * math.cos(margin) - sine * math.sin(margin)
    # Past pi - margin a wider angle would raise the cosine again.
    target = jnp.where(cosine > -math.cos(margin), widened, cosine - margin * math.sin(margin))
    is_target = labels[:, None] == jnp.arange(cosines.shape[-1])
    return cross_entropy(scale * jnp.where(is_target, target, cosines), labels)


def focal(logits: Logits, labels: Labels, alpha: float | Sequence[float] = 0.25, gamma: float = 2.0) -> Losses:
    """Softmax focal loss, -alpha (1 - p)^gamma log p (Lin et al. 2017). `alpha` is one number or one per class."""
    surprise = cross_entropy(logits, labels)
    # The floor keeps the power's slope finite at p = 1 when gamma < 1.
    miss = jnp.maximum(-jnp.expm1(-surprise), 1e-12)
    return jnp.broadcast_to(jnp.asarray(alpha, jnp.float32), logits.shape[-1:])[labels] * miss**gamma * surprise


def confident_disagreement(logits: Logits, labels: Labels, threshold: float = 0.8) -> Bool[Array, " batch"]:
    """Whether the model gives more than `threshold` to a class other than the label."""
    probabilities = jax.nn.softmax(logits.astype(jnp.float32))
    return (probabilities.max(-1) > threshold) & (probabilities.argmax(-1) != labels)


def gated_focal(
    logits: Logits, labels: Labels, alpha: float | Sequence[float] = 0.25, gamma: float = 2.0, threshold: float = 0.8
) -> Losses:
    """Paper 2's loss: focal, and zero for confident disagreements. For training only: it hides the worst errors."""
    return jnp.where(confident_disagreement(logits, labels, threshold), 0.0, focal(logits, labels, alpha, gamma))
