"""The fit loop of every recipe: `keras.Model.fit` under a distribution strategy, with a checkpoint after each epoch."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolchain.conversion.backend import KerasModel, get_strategy, keras, tf
from toolchain.errors import ToolchainError
from toolchain.progress import ProgressStage
from toolchain.training.batch import Batch, Sampler
from toolchain.training.checkpoints import Checkpoint, CheckpointStore
from toolchain.training.fit_config import HOLDOUT_LOSS, FitConfig, FitPlan, Metrics
from toolchain.training.train_step import TrainingModel, compute_logits, convert_to_inputs

type Weights = list[np.ndarray]

_TIMING_KEYS = ("wall_s", "cpu_s")


@dataclass(frozen=True, kw_only=True)
class FitResult:
    weights: Weights  # of the best epoch
    history: list[Metrics]  # one entry for each epoch
    best_epoch: int  # 1-based; the last epoch, unless the fit has early stopping
    has_stopped_early: bool
    step_count: int


@dataclass(frozen=True, kw_only=True)
class _EpochLayout:
    batch_size: int  # over all devices
    micro_batch_size: int
    micro_batch_count: int  # a multiple of the device count, so the last ones may be padding
    step_count: int
    steps_per_execution: int


class _LearningRateTable(keras.optimizers.schedules.LearningRateSchedule):  # type: ignore[misc]
    """The learning rate of each step of the current epoch. As a variable, it changes without retracing."""

    def __init__(self) -> None:
        self.learning_rates = tf.Variable([0.0], shape=[None], trainable=False)

    def __call__(self, step: Any) -> Any:
        return tf.gather(self.learning_rates, tf.cast(step, tf.int32) % tf.size(self.learning_rates))


class Trainer:
    """Fits one architecture any number of times, and traces its training step once.

    `network` is a copy on a single device, for inference and conversion. `wrap_network` may return a model that shares
    the weights of its argument, to be trained in its place. `devices` defaults to every GPU.
    """

    def __init__(
        self,
        build_network: Callable[[], KerasModel],
        config: FitConfig,
        checkpoints: CheckpointStore,
        *,
        devices: Sequence[str] | None = None,
        wrap_network: Callable[[KerasModel], KerasModel] = lambda network: network,
    ) -> None:
        self.network, self.config, self._checkpoints = build_network(), config, checkpoints
        self._build_network, self._devices = build_network, devices
        self.strategy = get_strategy(devices)
        with self.strategy.scope():
            self.replicated_network = build_network()
            trained_network = wrap_network(self.replicated_network)
            self._schedule = _LearningRateTable()
            self.optimizer = keras.optimizers.Adam(
                self._schedule,
                beta_2=config.beta_2,
                weight_decay=config.weight_decay or None,
                clipnorm=config.clip_norm,
            )
            self.optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
            self.optimizer.build(trained_network.trainable_variables)
        # A model that is created inside the scope reads an extra batch in each call of fit(), to build itself.
        self._model = TrainingModel(trained_network, config)
        self._variables = [*self.replicated_network.variables, *self.optimizer.variables]
        self._initial_values, self._initial_weights = self._read_variables(), self.network.get_weights()
        self._predict = tf.function(self._compute_inference_logits, autograph=False, reduce_retracing=True)

    @property
    def device_count(self) -> int:
        return self.strategy.num_replicas_in_sync

    def create_wrapped_trainer(self, wrap_network: Callable[[KerasModel], KerasModel]) -> Trainer:
        """Return a trainer with the same settings and another `wrap_network`."""
        return Trainer(
            self._build_network, self.config, self._checkpoints, devices=self._devices, wrap_network=wrap_network
        )

    def fit_network(
        self,
        name: str,
        sampler: Sampler,
        plan: FitPlan,
        *,
        holdout: Iterable[Batch] | None = None,
        initial_weights: Weights | None = None,
    ) -> FitResult:
        """Run the fit `name`, or resume it from its checkpoint. `holdout` is iterated after each epoch.

        Without `initial_weights`, every fit starts from the same random weights.
        Raises ToolchainError if the loss is not finite.
        """
        layout = self._plan_epoch(sampler)
        monitor = self.config.monitor if plan.patience and holdout is not None else None
        # A fit with early stopping has a schedule that does not depend on its length, so it may resume with another.
        checkpoint_name = f"{name} {'n' if monitor else plan.epoch_count}x{layout.step_count}x{layout.batch_size}"
        checkpoint = self._checkpoints.load_checkpoint(checkpoint_name)
        self._assign_variables(checkpoint.variables if checkpoint else self._initial_values)
        if checkpoint:
            history, best_weights = checkpoint.history, checkpoint.best_weights
            sampler.rng.bit_generator.state = checkpoint.rng_state
        else:
            history, best_weights = [], initial_weights or self._initial_weights
            self.replicated_network.set_weights(best_weights)
        resume_notes = [f"resumed after epoch {len(history)}"] if history else []

        def has_stalled() -> bool:
            return len(history) - _find_best_epoch(history, monitor) >= (plan.patience or math.inf)

        with ProgressStage(name, unit="epochs", total=plan.epoch_count) as stage:
            if history:
                stage.add_completed(len(history), detail=", ".join([*_format_metrics(history[-1]), *resume_notes]))
            while len(history) < plan.epoch_count and not has_stalled():
                factor = 0.5 ** _count_plateaus(history, monitor, plan.plateau_epochs)
                history.append(self._run_epoch(len(history), sampler, layout, plan, factor, holdout))
                if _find_best_epoch(history, monitor) == len(history):
                    best_weights = self.replicated_network.get_weights()
                checkpoint = Checkpoint(
                    variables=self._read_variables(),
                    best_weights=best_weights,
                    history=history,
                    rng_state=dict(sampler.rng.bit_generator.state),
                )
                self._checkpoints.save_checkpoint(checkpoint_name, checkpoint)
                stage.add_completed(detail=", ".join([*_format_metrics(history[-1]), *resume_notes]))
        return FitResult(
            weights=best_weights,
            history=history,
            best_epoch=_find_best_epoch(history, monitor),
            has_stopped_early=has_stalled(),
            step_count=layout.step_count * len(history),
        )

    def predict_logits(self, batch: Batch) -> np.ndarray:
        """Return the logits of `network` in inference mode, shaped like the batch's targets."""
        return self._predict(batch.features).numpy().reshape(batch.targets.shape)

    def _compute_inference_logits(self, features: Any) -> Any:
        inputs = convert_to_inputs(features, self.network, self.config.input_scale)
        return compute_logits(self.network, inputs, training=False)

    def _plan_epoch(self, sampler: Sampler) -> _EpochLayout:
        config, device_count = self.config, self.device_count
        batch_size = config.batch_size * (1 if config.micro_batch_size else device_count)
        if config.step_range:
            step_count = int(np.clip(sampler.example_count // batch_size, *config.step_range))
        else:
            batch_size = min(batch_size, sampler.example_count)
            step_count = sampler.example_count // batch_size
        micro_batch_size = min(batch_size, config.micro_batch_size or math.ceil(batch_size / device_count))
        # Keras's multi-step loop fails under MirroredStrategy.
        steps_per_execution = min(config.max_steps_per_execution, step_count) if device_count == 1 else 1
        return _EpochLayout(
            batch_size=batch_size,
            micro_batch_size=micro_batch_size,
            micro_batch_count=device_count * math.ceil(batch_size / micro_batch_size / device_count),
            step_count=step_count - step_count % steps_per_execution,
            steps_per_execution=steps_per_execution,
        )

    def _run_epoch(
        self,
        epoch: int,
        sampler: Sampler,
        layout: _EpochLayout,
        plan: FitPlan,
        learning_rate_factor: float,
        holdout: Iterable[Batch] | None,
    ) -> Metrics:
        """Each epoch is one call of fit(), so that no read-ahead moves the sampler past the state in the checkpoint."""
        wall_start, cpu_start = time.monotonic(), time.process_time()
        steps = epoch * layout.step_count + np.arange(layout.step_count)
        fractions = learning_rate_factor * plan.schedule(steps, layout.step_count, plan.epoch_count)
        self._schedule.learning_rates.assign((plan.learning_rate * fractions).astype(np.float32))
        dataset = _create_dataset(sampler, layout)
        with self.strategy.scope():
            if not self._model.compiled or self._model.steps_per_execution != layout.steps_per_execution:
                self._model.compile(self.optimizer, steps_per_execution=layout.steps_per_execution, jit_compile=False)
            logs = self._model.fit(dataset, steps_per_epoch=layout.step_count, shuffle=False, verbose=0).history
        if not math.isfinite(loss := logs["loss"][0]):
            raise ToolchainError(
                f"Training diverged: the loss is {loss} in epoch {epoch + 1}. Lower the preset's learning rate, which "
                f"peaks at {plan.learning_rate:g}."
            )
        metrics = {"loss": round(loss, 6)}
        if holdout is not None:
            metrics |= self._compute_holdout_metrics(holdout)
        elapsed = time.monotonic() - wall_start, time.process_time() - cpu_start
        return metrics | {key: round(seconds, 1) for key, seconds in zip(_TIMING_KEYS, elapsed, strict=True)}

    def _compute_holdout_metrics(self, holdout: Iterable[Batch]) -> Metrics:
        self.network.set_weights(self.replicated_network.get_weights())
        parts = [(batch.targets, batch.weights, self.predict_logits(batch)) for batch in holdout]
        targets, weights, logits = map(np.concatenate, zip(*parts, strict=True))
        if self.config.compute_metrics:
            return self.config.compute_metrics(targets, weights, logits)
        return {HOLDOUT_LOSS: float(np.mean(self.config.loss(targets, weights, logits)))}

    def _read_variables(self) -> list[np.ndarray]:
        return [variable.numpy() for variable in self._variables]

    def _assign_variables(self, values: Sequence[np.ndarray]) -> None:
        for variable, value in zip(self._variables, values, strict=True):
            variable.assign(value)


def _create_dataset(sampler: Sampler, layout: _EpochLayout) -> Any:
    """Return one epoch as TrainingModel takes it. Python is called once for each execution, not for each step."""
    step_count, padded_size = layout.steps_per_execution, layout.micro_batch_count * layout.micro_batch_size
    leading_shape = step_count, layout.micro_batch_count, layout.micro_batch_size
    # Padding repeats examples, since zeros would distort the batch statistics.
    indices = (np.arange(step_count)[:, None] * layout.batch_size + np.arange(padded_size) % layout.batch_size).ravel()
    fractions = np.tile((np.arange(padded_size) < layout.batch_size) / layout.batch_size, step_count).astype(np.float32)

    def arrange_batch(batch: Batch) -> dict[str, np.ndarray]:
        arrays = {key: array[indices] for key, array in vars(batch).items()} | {"fractions": fractions}
        return {key: array.reshape(*leading_shape, *array.shape[1:]) for key, array in arrays.items()}

    batches = sampler.generate_batches(step_count * layout.batch_size, layout.step_count // step_count)
    elements = map(arrange_batch, batches)
    first_element = next(elements)

    def generate_elements() -> Iterator[dict[str, np.ndarray]]:
        """Sample the next element on another thread while TensorFlow trains on this one."""
        element: dict[str, np.ndarray] | None = first_element
        with ThreadPoolExecutor(1) as executor:
            while element is not None:
                next_element = executor.submit(next, elements, None)
                yield element
                element = next_element.result()

    signature = {key: tf.TensorSpec(array.shape, array.dtype) for key, array in first_element.items()}
    options = tf.data.Options()
    options.autotune.enabled = False  # its thread sleeps for up to a minute at a time, and fit() waits for it
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return tf.data.Dataset.from_generator(generate_elements, output_signature=signature).unbatch().with_options(options)


def _find_best_epoch(history: Sequence[Metrics], monitor: str | None) -> int:
    """Return the first epoch with the best value of `monitor`, 1-based, or the last epoch if `monitor` is None."""
    if monitor is None or not history:
        return len(history)
    values = [metrics[monitor] for metrics in history]
    return 1 + int(np.argmin(values) if monitor == HOLDOUT_LOSS else np.argmax(values))


def _count_plateaus(history: Sequence[Metrics], monitor: str | None, plateau_epochs: int | None) -> int:
    """Return how many times `monitor` has gone another `plateau_epochs` epochs without improvement."""
    if not plateau_epochs:
        return 0
    ages = (epoch - _find_best_epoch(history[:epoch], monitor) for epoch in range(1, len(history) + 1))
    return sum(age > 0 and age % plateau_epochs == 0 for age in ages)


def _format_metrics(metrics: Metrics) -> list[str]:
    return [f"{key} {value:.4f}" for key, value in metrics.items() if key not in _TIMING_KEYS]
