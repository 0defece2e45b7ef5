"""What becomes of a task's `loss`, `metrics` and `outputs`: scores, predictions, an export."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from tfseq.adapters.ordering import restore_order
from tfseq.corpus.values import ValueSettings
from tfseq.errors import DataError, suggest
from tfseq.pipeline.export_requests import Request, servable
from tfseq.pipeline.input_fn import InputFn, make_input_fn
from tfseq.pipeline.serving import Preprocessor
from tfseq.support.progress import progress
from tfseq.support.ragged import Examples
from tfseq.tables import keys

if TYPE_CHECKING:
    from tfseq.training.task import Task

Batch = dict[str, tf.Tensor]
Sums = tuple[Any, Any]
Scores = dict[str, Any]


def checked_loss(task: "Task", batch: Batch, training: bool) -> Sums:
    return _checked_sums(task, "loss", task.loss(dict(batch), training))


def score_names(task: "Task", input_fn: InputFn) -> list[str]:
    if not any(input_fn.split.sizes):
        raise DataError("The evaluation data holds no examples. Check its files.")
    return list(_traced(task, _sums, input_fn().element_spec).structured_outputs)


def mean_scores(task: "Task", input_fn: InputFn) -> Scores:
    totals = {name: np.zeros(2) for name in score_names(task, input_fn)}
    for _, sums in _results(task, _sums, counted(input_fn(), "Scoring"), input_fn().element_spec):
        for name in totals:
            totals[name] += sums[name]
    return {name: float(total / count) if count else 0.0 for name, (total, count) in totals.items()}


def outputs_in_order(task: "Task", input_fn: InputFn) -> Iterator[dict[str, Any]]:
    config, mode = input_fn.config, input_fn.mode
    if config.batching_for(mode).joins_examples:
        input_fn = make_input_fn(config.unpacked(mode), mode)
    return outputs_of(task, counted(input_fn(), "Predicting"), input_fn().element_spec)


def outputs_of(task: "Task", batches: Iterable[Batch], spec: Any) -> Iterator[dict[str, Any]]:
    """Each example's, in input order."""
    config, results = task.config, _results(task, _outputs, batches, spec)
    rows = restore_order((batch, (_are_last(batch), found)) for batch, found in results)
    # Tagged words are split without being asked for, and then their outputs are joined again.
    is_split = config.windows or any(each.overflow == "split" for each in config.features.values())
    keeps_parts, parts = is_split and _has_parts(spec), []
    for is_last, found in rows:
        parts.append(found)
        if is_last:
            by_name = {name: _plain([part[name] for part in parts]) for name in found}
            yield by_name if keeps_parts else {k: _joined(v) for k, v in by_name.items()}
            parts = []


def _are_last(batch: Batch) -> tf.Tensor:
    """Whether each row is the last of its example."""
    if not _has_parts(batch):
        return batch[keys.INDEX] >= 0
    name = "piece" if keys.PIECE_COUNT in batch else "window"
    return batch[name] + 1 == batch[f"{name}_count"]


def counted(batches: Iterable[Batch], purpose: str) -> Iterator[Batch]:
    """The same batches, while a progress bar counts their rows."""
    with progress(purpose, unit="rows") as advance:
        for batch in batches:
            yield batch
            advance(len(batch[keys.INDEX]))


def _joined(parts: list[Any]) -> Any:
    """The only row's output, or one list for all rows."""
    if len(parts) > 1 and all(isinstance(each, list) for each in parts):
        return list(itertools.chain.from_iterable(parts))
    return parts if len(parts) > 1 else parts[0]


def serving_function(task: "Task") -> Callable:
    config, encoders = servable(task.config, task.encoders)
    request = Request(config, input_features(task))
    task.preprocessors.append(preprocess := Preprocessor(config, encoders, request.held))

    def serve(columns: Examples) -> Batch:
        batch = preprocess(columns)
        found = {keys.INDEX: batch[keys.INDEX]} if _has_parts(batch) else {}
        for name, each in _outputs(task, batch).items():
            # A signature cannot return ragged tensors.
            found[name] = each.to_tensor() if isinstance(each, tf.RaggedTensor) else each
        return found

    return request.function(serve)


def input_columns(task: "Task") -> dict[str, ValueSettings]:
    """The columns of a corpus that the task's `inputs` are made from."""
    rows = task.config.row_settings
    needed = {key for name in input_features(task) for key in rows.needs_of(name, "infer")}
    return {key: each for key, each in rows.columns.items() if key in needed}


def input_features(task: "Task") -> list[str]:
    features = task.config.features
    answer = "target" if task.config.task == "translation" else None
    names = task.inputs or [name for name in features if features[name].is_input and name != answer]
    for name in set(names) - features.keys():
        raise task.fault(f"has {name!r} among its inputs. {suggest(name, features)}")
    return [name for name in features if name in names]


def _sums(task: "Task", batch: Batch) -> dict[str, tf.Tensor]:
    pairs = {"loss": checked_loss(task, batch, training=False)}
    for name, pair in _checked_dict(task, "metrics", task.metrics(dict(batch))).items():
        pairs[name] = _checked_sums(task, f"the metric {name}", pair)
    return {name: tf.stack(pair) for name, pair in pairs.items()}


def _outputs(task: "Task", batch: Batch) -> dict[str, Any]:
    found = _checked_dict(task, "outputs", task.outputs(dict(batch)))
    for name, each in found.items():
        message = f"gives the output {name} without an entry for each row. Keep the first axis."
        if not tf.is_tensor(each) or each.shape.rank == 0:
            raise task.fault(message)
        rows = each.nrows(tf.int32) if isinstance(each, tf.RaggedTensor) else tf.shape(each)[0]
        tf.debugging.Assert(rows == tf.shape(batch[keys.INDEX])[0], [str(task.fault(message))])
    return found


def _checked_dict(task: "Task", method: str, found: Any) -> dict[str, Any]:
    if not isinstance(found, Mapping):
        raise task.fault(f"returns a {type(found).__name__} from {method}. Return a dict by name.")
    return dict(found)


def _checked_sums(task: "Task", what: str, found: Any) -> Sums:
    remedy = "Return `total, count`: two scalars, each a sum over the batch."
    if not (isinstance(found, tuple | list) and len(found) == 2):
        kind = "one tensor" if tf.is_tensor(found) else repr(found)[:80]
        raise task.fault(f"gives {kind} for {what}. {remedy}")
    total, count = (tf.cast(each, tf.float32) for each in found)
    if total.shape.rank or count.shape.rank:
        raise task.fault(f"gives the shapes {total.shape} and {count.shape} for {what}. {remedy}")
    return tf.ensure_shape(total, []), tf.ensure_shape(count, [])


def _traced(task: "Task", function: Callable, spec: Any) -> Any:
    """Traced once for all the evaluations of a run."""
    key = function, frozenset(spec.items())
    if key not in task.graphs:
        with task.blamed():
            graph = tf.function(lambda batch: function(task, batch), [spec], autograph=False)
            task.graphs[key] = graph.get_concrete_function()
    return task.graphs[key]


def _results(
    task: "Task", function: Callable, batches: Iterable[Batch], spec: Any
) -> Iterator[tuple[Batch, Any]]:
    graph = _traced(task, function, spec)
    for batch in batches:
        with task.blamed():
            found = graph(batch)
        yield batch, found


def _has_parts(batch: Mapping[str, Any]) -> bool:
    """Whether an example may have several rows."""
    return keys.PIECE_COUNT in batch or (
        keys.WINDOW_COUNT in batch and keys.WINDOW_MASK not in batch
    )


def _plain(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
