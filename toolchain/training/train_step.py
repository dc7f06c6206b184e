"""The Keras model that `fit` runs: one optimizer step over micro-batches, on one device or several."""

from typing import Any

from toolchain.conversion.backend import KerasModel, keras, tf
from toolchain.training.fit_config import FitConfig


def convert_to_inputs(features: Any, network: KerasModel, input_scale: float | None) -> Any:
    """Return a batch's features as the float32 input tensor of `network`."""
    inputs = tf.reshape(tf.cast(features, tf.float32), (-1, *network.input.shape[1:]))
    return inputs * input_scale if input_scale else inputs


def compute_logits(network: KerasModel, inputs: Any, *, training: bool) -> Any:
    """Return the first output of `network`. Any others, such as attention, have no targets."""
    return keras.tree.flatten(network(inputs, training=training))[0]


class TrainingModel(keras.Model):  # type: ignore[misc]
    """Trains `network` on a dictionary of tensors whose first two axes are micro-batches and their examples.

    The keys are those of a Batch, and `fractions`: each example's fraction of the step's loss, which is 0 for padding.
    A distribution strategy divides the micro-batches among its devices.
    """

    def __init__(self, network: KerasModel, config: FitConfig) -> None:
        super().__init__()
        self.network, self._config, self.built = network, config, True

    def call(self, inputs: Any) -> Any:
        return self.network(inputs)

    def train_step(self, data: dict[str, Any]) -> dict[str, Any]:
        replica = tf.distribute.get_replica_context()
        loss, *gradients = self._accumulate_gradients(data)
        if self._config.clip_norm and replica.num_replicas_in_sync > 1:
            # Keras clips each device's gradients and then sums them, so the first device must hold the whole sum.
            is_first = tf.cast(replica.replica_id_in_sync_group == 0, tf.float32)
            gradients = [is_first * gradient for gradient in replica.all_reduce("SUM", gradients)]
        self.optimizer.apply(gradients, self.network.trainable_variables)
        (loss_tracker,) = self.metrics
        loss_tracker.update_state(loss * replica.num_replicas_in_sync)
        return {"loss": loss_tracker.result()}

    def _accumulate_gradients(self, data: dict[str, Any]) -> list[Any]:
        """Return the loss and the gradients, each summed over this device's micro-batches."""
        if self._config.micro_batch_size is None:  # each device has one
            return self._compute_gradients(data, 0)

        def add_micro_batch(index: Any, sums: list[Any]) -> tuple[Any, list[Any]]:
            return index + 1, list(map(tf.add, sums, self._compute_gradients(data, index), strict=True))

        count = tf.shape(data["fractions"])[0]
        zeros = [tf.zeros(()), *(tf.zeros(variable.shape) for variable in self.network.trainable_variables)]
        # One iteration at a time, so that memory holds the activations of a single micro-batch.
        return tf.while_loop(lambda index, _: index < count, add_micro_batch, (0, zeros), parallel_iterations=1)[1]

    def _compute_gradients(self, data: dict[str, Any], index: Any) -> list[Any]:
        inputs = convert_to_inputs(data["features"][index], self.network, self._config.input_scale)
        targets, weights, fractions = (data[key][index] for key in ("targets", "weights", "fractions"))
        with tf.GradientTape() as tape:
            logits = tf.reshape(compute_logits(self.network, inputs, training=True), tf.shape(targets))
            loss = tf.reduce_sum(fractions * self._config.loss(targets, weights, logits))
        return [loss, *tape.gradient(loss, self.network.trainable_variables)]
