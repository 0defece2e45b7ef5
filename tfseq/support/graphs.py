"""Checks that run inside a graph, and checks of what a traced function holds."""

import contextlib
import contextvars
import functools
import hashlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfseq.support.hashing import digest

# Their results depend on earlier calls or on the clock, and so on threads, workers and restarts.
_STATEFUL = re.compile(
    r"(?!Stateless)(.*Random(?!Index).*|.*TruncatedNormal|Multinomial|.*CandidateSampler"
    r"|Rng.*|Stateful(?!Partitioned).*|Assign.*VariableOp|Timestamp)"
)
_PYTHON_CALLBACKS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
_READS_FILES = re.compile(
    r"ReadFile|MatchingFiles|InitializeTableFrom|(TextLine|TFRecord|CSV)Dataset"
)
# Settings of ops that hold a name or a number which each process hands out anew.
_NAMED_ANEW = re.compile(r"_.*|shared_name|token|config_proto")
_HANDLES = (tf.resource, tf.variant)

# Marks code that never branches on a tensor. AutoGraph would spend seconds on finding that out.
as_written = tf.autograph.experimental.do_not_convert
# Whether the graph that is being traced may be run by another version of TensorFlow.
is_for_export = contextvars.ContextVar("is_for_export", default=False)
# Whether it is run by this process alone, so that it may call Python where that is faster.
may_call_python = contextvars.ContextVar("may_call_python", default=False)


@contextlib.contextmanager
def switched_on(flag: contextvars.ContextVar[bool]) -> Iterator[None]:
    before = flag.set(True)
    try:
        yield
    finally:
        flag.reset(before)


def in_turns(count: tf.Tensor, work: Callable[[tf.Tensor], Any]) -> Any:
    """Joins the rows of what `work` gives for each number below the count, which is at least 1.

    It holds one turn's work at a time. A result is any nest of dense and ragged tensors.
    """
    examples: list[Any] = []

    @as_written
    def flat_work(number: tf.Tensor) -> tuple[tf.Tensor, ...]:
        examples[:] = [work(number)]
        parts = (
            [x.flat_values, *x.nested_row_lengths()] if _is_ragged(x) else [x]
            for x in tf.nest.flatten(examples[0])
        )
        return tuple(itertools.chain.from_iterable(parts))

    parts = tf.data.Dataset.range(count).map(flat_work).ragged_batch(count).get_single_element()
    flat = (each.values for each in parts)

    def joined(example: Any) -> Any:
        values, depth = next(flat), example.ragged_rank if _is_ragged(example) else 0
        lengths = [next(flat) for _ in range(depth)]
        return tf.RaggedTensor.from_nested_row_lengths(values, lengths, validate=False)

    return tf.nest.map_structure(joined, examples[0])


def _is_ragged(value: Any) -> bool:
    return isinstance(value, tf.RaggedTensor)


def require(condition: tf.Tensor, message: str, *values: tf.Tensor) -> Any:
    """Fails the graph unless the condition holds. Each `{}` stands for one of the values."""
    return tf.debugging.Assert(condition, [tf.strings.format(message, values)])


def bounded(values: Any, lowest: float, highest: float, message: str) -> Any:
    """Dense or ragged numbers, after a check that no NaN passes. `{}` stands for a bad one."""
    flat = tf.reshape(getattr(values, "flat_values", values), [-1])
    flat = tf.cast(flat, tf.int64 if flat.dtype.is_integer else tf.float64)
    outside = tf.boolean_mask(flat, ~((flat >= lowest) & (flat <= highest)))
    first = tf.reduce_sum(outside[:1])
    with tf.control_dependencies([require(tf.size(outside) == 0, message, first)]):
        return tf.nest.map_structure(tf.identity, values)


def places_among(values: tf.Tensor, known: Sequence[str], message: str) -> tf.Tensor:
    """Each string's int32 place in a short list. `{}` stands for one that is not in it."""
    distinct, which = tf.unique(values)
    matches = distinct[:, None] == tf.constant(list(known))
    unknown = tf.boolean_mask(distinct, ~tf.reduce_any(matches, axis=1))
    with tf.control_dependencies([require(tf.size(unknown) == 0, message, unknown[:1])]):
        return tf.gather(tf.argmax(matches, axis=1, output_type=tf.int32), which)


def stateful_ops(function: Any) -> list[str]:
    return sorted(filter(_STATEFUL.fullmatch, _op_types(function)))


def calls_python(function: Any) -> bool:
    return bool(_op_types(function) & _PYTHON_CALLBACKS)


def reads_outside(function: Any) -> bool:
    """Whether its results may depend on Python or on files, which its graph does not show."""
    return any(
        each in _PYTHON_CALLBACKS or _READS_FILES.match(each) for each in _op_types(function)
    )


def constants(function: Any) -> list[bytes]:
    """What Python computed while the function was traced."""
    found = (node.attr["value"] for node in _nodes(function) if node.op == "Const")
    return sorted(each.SerializeToString(deterministic=True) for each in found)


def content_digest(function: Any) -> str:
    """A hash of its ops, their settings and wiring, and its tensors. Every process agrees on it."""
    graph = function.graph.as_graph_def()
    library = {each.signature.name: each for each in graph.library.function}

    @functools.cache
    def of_function(name: str) -> str:
        called = library[name]
        arguments, results = called.signature.input_arg, called.signature.output_arg
        return of_nodes(called.node_def, arguments, [called.ret[each.name] for each in results])

    def of_nodes(nodes: Any, arguments: Any = (), results: Sequence[str] = ()) -> str:
        # Names hold counters of the process, so a node goes by its place.
        places = {each.name: at for at, each in enumerate([*arguments, *nodes])}

        def wired(inputs: Sequence[str]) -> list[Any]:
            parts = (each.partition(":") for each in inputs if not each.startswith("^"))
            return [(places[name], output) for name, _, output in parts]

        described = [(node.op, wired(node.input), *settings(node)) for node in nodes]
        return digest([described, wired(results)])

    def settings(node: Any) -> Iterator[Any]:
        for key, value in sorted(node.attr.items()):
            if called := [value.func] if value.HasField("func") else value.list.func:
                yield key, [of_function(each.name) for each in called]
            elif not _NAMED_ANEW.fullmatch(key):
                yield key, hashlib.sha256(value.SerializeToString(deterministic=True)).hexdigest()

    with tf.init_scope():
        held = (each for each in function.captured_inputs if each.dtype not in _HANDLES)
        tensors = [*held, *function.variables, *_table_contents(function)]
        hashes = [hashlib.sha256(tf.io.serialize_tensor(each).numpy()).digest() for each in tensors]
    return digest([of_nodes(graph.node), *hashes])


def _table_contents(function: Any) -> Iterator[Any]:
    """The sorted keys of each lookup table that it reads, and then their values."""
    lookups = (node.attr for node in _nodes(function) if node.op == "LookupTableFindV2")
    kinds = sorted({(each["Tin"].type, each["Tout"].type) for each in lookups})
    handles = (each for each in function.captured_inputs if each.dtype == tf.resource)
    for handle, (of_keys, of_values) in itertools.product(handles, kinds):
        # A handle does not tell what it is a handle of.
        with contextlib.suppress(tf.errors.OpError):
            table = tf.raw_ops.LookupTableExportV2(
                table_handle=handle, Tkeys=of_keys, Tvalues=of_values
            )
            order = table.keys.numpy().argsort()
            yield from (tf.gather(each, order) for each in table)


def inputs_behind(tensor: tf.Tensor) -> set[str]:
    """The names of the placeholders that a tensor is computed from."""
    seen, waiting = set(), [tensor.op]
    while waiting:
        if (op := waiting.pop()) not in seen:
            seen.add(op)
            waiting += [each.op for each in op.inputs]
    return {op.name for op in seen if op.type == "Placeholder"}


def _op_types(function: Any) -> set[str]:
    return {node.op for node in _nodes(function)}


def _nodes(function: Any) -> list[Any]:
    """Of a concrete function, and of all that it calls."""
    graph = function.graph.as_graph_def()
    return [*graph.node, *(node for each in graph.library.function for node in each.node_def)]


def map_in_one_thread(dataset: tf.data.Dataset, work: Callable[..., Any]) -> tf.data.Dataset:
    """`dataset.map` for a few cheap ops on dense tensors, without the cost of changing threads."""
    traced = tf.function(work, autograph=False).get_concrete_function(*dataset.element_spec)
    spec = tf.nest.map_structure(
        lambda x: tf.TensorSpec(x.shape, x.dtype), traced.structured_outputs
    )
    mapped = tf.raw_ops.MapDataset(
        input_dataset=tf.data.experimental.to_variant(dataset),
        other_arguments=traced.captured_inputs,
        f=traced,
        output_types=[each.dtype for each in tf.nest.flatten(spec)],
        output_shapes=[each.shape for each in tf.nest.flatten(spec)],
        use_inter_op_parallelism=False,
        preserve_cardinality=True,
    )
    return tf.data.experimental.from_variant(mapped, spec)
