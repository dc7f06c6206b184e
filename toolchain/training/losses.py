"""Loss functions. Each takes a batch's targets, weights and logits, and returns one loss for each example."""

from collections.abc import Sequence
from typing import Any

from toolchain.conversion.backend import tf


def compute_sigmoid_loss(targets: Any, weights: Any, logits: Any) -> Any:
    """Return the weighted binary cross-entropy, averaged over timesteps and labels."""
    losses = weights * tf.nn.sigmoid_cross_entropy_with_logits(targets, logits)
    return tf.reduce_mean(losses, axis=list(range(1, len(losses.shape))))


def compute_softmax_loss(targets: Any, weights: Any, logits: Any) -> Any:
    """Return the categorical cross-entropy. An example's known positive labels share the target probability."""
    probabilities = tf.math.divide_no_nan(weights * targets, tf.reduce_sum(weights * targets, -1, keepdims=True))
    return -tf.reduce_sum(probabilities * tf.nn.log_softmax(logits), -1)


def compute_focal_loss(targets: Any, weights: Any, logits: Any, *, alphas: Sequence[float], gamma: float) -> Any:
    """Return the focal loss, averaged over labels. A label's positives weigh alpha, and its negatives 1 - alpha."""
    entropy = tf.nn.sigmoid_cross_entropy_with_logits(targets, logits)
    balance = tf.where(targets > 0, tf.constant(alphas), 1 - tf.constant(alphas))
    return tf.reduce_mean(weights * balance * (1 - tf.exp(-entropy)) ** gamma * entropy, -1)
