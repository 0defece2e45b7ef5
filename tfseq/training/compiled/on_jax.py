"""Updates and scores on Keras's JAX backend, on one device or under `keras.distribution`."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np

from tfseq.batching.settings import Batching
from tfseq.errors import ConfigError
from tfseq.training import weights
from tfseq.training.compiled.batches import LENGTHS_IN_OCTAVE, ROW_SIZE, ROWS, SHARES
from tfseq.training.compiled.task import CompiledTask
from tfseq.training.optimizers import optimizer_variables, own_optimizer
from tfseq.training.updater import DRAWS_A_STEP, Outcome, Turn, step_seed

Arrays = list[jax.Array]


class JaxSteps:
    """Divides whole updates into steps of few shapes, each spread over all devices."""

    def __init__(self, task: CompiledTask) -> None:
        if jax.process_count() > 1:
            raise ConfigError(
                "On JAX, tfseq.fit runs in one process. For several, use TensorFlow's backend, or "
                "feed a loop of your own with input_fn.numpy(input_context)."
            )
        self._task, self._devices, self._sharding = task, 1, None
        if distribution := keras.distribution.distribution():
            mesh, axis = distribution.device_mesh.backend_mesh, distribution.batch_dim_name
            self._devices = mesh.shape[axis]
            self._sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(axis))
        self._variables = list(task.model.variables)
        self._score = jax.jit(lambda values, step: self._sums(self._variables, values, step))

    def score(self, batches: Iterable[dict[str, Any]], batching: Batching) -> Iterator[np.ndarray]:
        """The sums of each step, without training."""
        values = [each.value for each in self._variables]
        for step in self.steps(batches, batching):
            yield np.asarray(self._score(values, step), np.float64)

    def steps(self, batches: Iterable[dict[str, Any]], batching: Batching) -> Iterator[dict]:
        """Rows that are added repeat the real ones, with the weight 0."""
        for batch in batches:
            batch = jax.tree.map(np.asarray, batch)
            count = len(jax.tree.leaves(batch[ROWS])[0])
            height = self._height(batching, int(batch[ROW_SIZE]), count)
            for start in range(0, count, height):
                places = np.arange(start, start + height)
                rows = batch[ROWS]
                if count != height:
                    take = functools.partial(np.take, indices=places, axis=0, mode="wrap")
                    rows = jax.tree.map(take, rows)
                    for each in rows[2].values():
                        each[places >= count] = 0
                yield {ROWS: jax.device_put(rows, self._sharding), SHARES: batch[SHARES]}

    def _height(self, batching: Batching, size: int, count: int) -> int:
        """The rows of a step, which depend on their padded size alone."""
        rounding = 1 if batching.joins_examples else 1 + 1 / LENGTHS_IN_OCTAVE
        by_tokens = int(rounding * batching.max_tokens / size) if batching.max_tokens else math.inf
        whole = (
            count if batching.fixed_shapes else min(batching.max_sentences or math.inf, by_tokens)
        )
        share = max(math.ceil(whole / self._devices), 1)
        by_cap = (batching.max_tokens_per_device or share * size) // size
        most = max(min(batching.max_sentences_per_device or share, by_cap), 1)
        return math.ceil(share / math.ceil(share / most)) * self._devices

    def _sums(self, variables: list[keras.Variable], values: Arrays, step: dict) -> jax.Array:
        with keras.StatelessScope(zip(variables, values, strict=True), collect_losses=True):
            return self._task.sums(step, training=False)[1]


class JaxUpdater(JaxSteps):
    """As `Updater`: it differentiates the summed loss, and divides once by the update's count."""

    def __init__(self, task: CompiledTask, batching: Batching) -> None:
        super().__init__(task)
        self._batching, model = batching, task.model
        self._trained, self._others = model.trainable_variables, model.non_trainable_variables
        self._random_states = {id(each): at for at, each in enumerate(weights.random_states(task))}
        self._optimizer = own_optimizer(task, task.build_optimizer(), self._trained)
        self.variables = weights.model_weights(task) | optimizer_variables(self._optimizer, task)
        self._gradients = jax.jit(self._gradients_of)
        self._add = jax.jit(self._added, donate_argnums=0)
        self._apply = jax.jit(self._applied, donate_argnums=(0, 1))

    @property
    def trained(self) -> list[Any]:
        return self._trained

    def update(self, batches: Iterable[dict[str, Any]], turn: Turn) -> Outcome:
        trained, others, of_optimizer = (
            [each.value for each in variables]
            for variables in (self._trained, self._others, self._optimizer.variables)
        )
        summed = None
        for number, step in enumerate(self.steps(batches, self._batching)):
            seed = step_seed(self._task.config.seed, turn.done, number)
            found, others = self._gradients(trained, others, step, seed, turn.loss_scale)
            summed = found if summed is None else self._add(summed, found)
        trained, of_optimizer, result = self._apply(trained, of_optimizer, summed, turn.loss_scale)
        variables = [*self._trained, *self._others, *self._optimizer.variables]
        for variable, value in zip(variables, [*trained, *others, *of_optimizer], strict=True):
            variable.assign(value)
        result = np.asarray(result, np.float64)
        total, count, norm = result[[0, 1, -1]].tolist()
        return Outcome(total, count, result[2:-1], *turn.status(), norm)

    def _gradients_of(
        self, trained: Arrays, others: Arrays, step: dict, seed: jax.Array, loss_scale: jax.Array
    ) -> tuple[tuple[Arrays, jax.Array], Arrays]:
        """The gradients and the sums of a step, and the next values of the other variables."""
        given = list(others)
        for place, variable in enumerate(self._others):
            if (number := self._random_states.get(id(variable))) is not None:
                offset = jnp.array([0, number * DRAWS_A_STEP], seed.dtype)
                given[place] = (seed + offset).astype(variable.dtype)

        def objective(trained: Arrays) -> tuple[jax.Array, tuple[jax.Array, Arrays]]:
            mapping = zip([*self._trained, *self._others], [*trained, *given], strict=True)
            with keras.StatelessScope(list(mapping), collect_losses=True) as scope:
                total, sums = self._task.training_sums(step)
            return total * loss_scale, (sums, list(map(scope.get_current_value, self._others)))

        gradients, (sums, others) = jax.grad(objective, has_aux=True)(trained)
        return ([each.astype(jnp.float32) for each in gradients], sums), others

    def _added(self, summed: tuple[Arrays, jax.Array], more: tuple[Arrays, jax.Array]) -> tuple:
        gradients = [
            jnp.maximum(before, new) if variable.overwrite_with_gradient else before + new
            for variable, before, new in zip(self._trained, summed[0], more[0], strict=True)
        ]
        return gradients, summed[1] + more[1]

    def _applied(
        self, trained: Arrays, of_optimizer: Arrays, summed: tuple, loss_scale: jax.Array
    ) -> tuple[Arrays, Arrays, jax.Array]:
        """The weights and the optimizer's variables after an update, and its sums and norm."""
        gradients, sums = summed
        factor = 1 / (jnp.where(sums[1] == 0, 1, sums[1]) * loss_scale)
        means = [
            (each if variable.overwrite_with_gradient else each * factor).astype(variable.dtype)
            for variable, each in zip(self._trained, gradients, strict=True)
        ]
        norm = jnp.sqrt(sum(jnp.sum(jnp.square(each.astype(jnp.float32))) for each in means))
        after = self._optimizer.stateless_apply(of_optimizer, means, trained)
        kept = jax.tree.map(
            lambda new, old: jnp.where(jnp.isfinite(norm), new, old),
            tuple(after),
            (trained, of_optimizer),
        )
        return kept[0], kept[1], jnp.append(sums, norm)
