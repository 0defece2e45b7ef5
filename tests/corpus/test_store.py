import hashlib
import itertools
import json
import random

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tfseq.corpus import pages, readers, reorder, reordered_store, shards
from tfseq.corpus.blocks.table import Blocks
from tfseq.corpus.records import Column, Malformed, Reading, chunked
from tfseq.corpus.shelf import Shelf
from tfseq.errors import DataError

FEATURES = {
    "text": None,
    "label": {"type": "label"},
    "weight": {"type": "number"},
    "line": {"type": "ids"},
}


def records(count, seed=0):
    """The ids are empty for more than a chunk, so that their rank is inferred late."""
    rng = random.Random(seed)

    def nested(rank):
        return [nested(rank - 1) for _ in range(rng.randint(1, 3))] if rank else rng.randrange(99)

    return [
        {"text": text, "label": at % 7, "weight": at / 4, "line": nested(3) if at > 260 else []}
        for at, text in enumerate(support.sentences(count, seed))
    ]


def jsonl(name, rows):
    return {"path": support.write_lines(name, map(json.dumps, rows))}


def as_lists(tensors):
    def plain(value):
        if isinstance(value, tf.RaggedTensor):
            # `to_list` takes seconds on nested rows.
            inner, splits = plain(value.values), value.row_splits.numpy()
            return [inner[start:end] for start, end in itertools.pairwise(splits)]
        return [
            each.decode() if isinstance(each, bytes) else each for each in value.numpy().tolist()
        ]

    return {name: plain(value) for name, value in tensors.items()}


def test_the_graph_reads_any_examples_in_the_order_asked(store_of, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_BYTES", 1000)
    monkeypatch.setattr(shards, "SECTION_PAGES", 7)
    rows, rng = records(600), random.Random(0)
    shelf = Shelf(
        [store_of(jsonl(f"{at}.jsonl", rows[at : at + 300]), FEATURES) for at in (0, 300)]
    )
    assert len(shelf.stores[1].sections) > 3
    asked = [[599, 0, 599], [], list(range(600)), rng.choices(range(600), k=50)]
    dataset = tf.data.Dataset.from_tensor_slices(tf.ragged.constant(asked, tf.int64))
    dataset = dataset.map(shelf.read, num_parallel_calls=2)
    assert dataset.element_spec == {
        "text": tf.TensorSpec([None], tf.string),
        "label": tf.TensorSpec([None], tf.int32),
        "weight": tf.TensorSpec([None], tf.float32),
        "line": tf.RaggedTensorSpec([None] * 4, tf.int32, 3, tf.int64),
        "index": tf.TensorSpec([None], tf.int64),
        "malformed": tf.TensorSpec([None], tf.bool),
    }
    for indices, found in zip(asked, dataset, strict=True):
        expected = {name: [rows[index][name] for index in indices] for name in FEATURES}
        assert as_lists(found) == {
            **expected,
            "index": indices,
            "malformed": [False] * len(indices),
        }
    assert b"PyFunc" not in dataset._as_serialized_graph().numpy()


def test_python_sees_the_same_examples(store_of):
    rows = records(600)
    store = store_of(jsonl("a.jsonl", rows), FEATURES)
    for name in FEATURES:
        assert list(store.values(name)) == [row[name] for row in rows]
    for index in (0, 255, 256, 599, 1):
        assert (store.locate(index).line, store.locate(index).text) == (index + 1, rows[index])
    for index in (-1, 600):
        with pytest.raises(DataError, match=f"no example {index}"):
            store.locate(index)


def test_an_empty_corpus_is_a_store(store_of, write):
    for name in ("a.tsv", "a.csv", "a.jsonl"):
        store = store_of({"path": write(name, "")})
        assert (store.examples, store.features) == (0, ("source", "target"))
        assert list(store.values("source")) == []
    assert as_lists(store.read([], store.columns))["source"] == []


def test_blocks_and_fingerprint_ignore_shards_and_long_texts_close_a_block(store_of):
    lines = ["a"] * 300 + ["x" * 400_000] * 7 + ["b"] * 300
    whole = store_of({"files": {"text": support.write_lines("whole", lines)}}, ["text"])
    cuts = itertools.pairwise([0, 1, 1, 256, 302, 607])
    shards = [support.write_lines(f"{a}-{b}", lines[a:b]) for a, b in cuts]
    sharded = store_of({"files": {"text": shards}}, ["text"])
    assert Blocks(whole).sizes.tolist() == Blocks(sharded).sizes.tolist() == [256, 47, 3, 256, 45]
    assert whole.fingerprint == sharded.fingerprint
    assert whole.text_bytes == sharded.text_bytes == sum(map(len, lines))


def test_any_change_of_values_changes_the_fingerprint(store_of):
    first = {"text": "ab", "label": 1, "weight": 1, "line": [[1, 2]]}
    second = {"text": "c", "label": 0, "weight": 2, "line": [[3]]}
    corpora = [
        [first, second],
        [second, first],
        [{**first, "text": "a"}, {**second, "text": "bc"}],
        [{**first, "line": [[1]]}, {**second, "line": [[2, 3]]}],
        [{**first, "line": [[1], [2]]}, second],
        [{**first, "label": 2}, second],
        [{**first, "weight": 1.5}, second],
        [first, second, {"text": "", "label": 0, "weight": 0, "line": []}],
        [first, second, "malformed"],
    ]
    found = [
        store_of({**jsonl("a.jsonl", rows), "on_error": "skip"}, FEATURES).fingerprint
        for rows in corpora
    ]
    assert len(set(found)) == len(corpora)


def test_the_fingerprint_is_the_one_that_checkpoints_hold(store_of, write):
    def digest(content):
        return hashlib.sha256(content).digest()

    expected = b"malformed bool 0\n" + digest(b"\0\0") + b"text text 0\n" + digest(b"a\xffbc\xff")
    store = store_of({"files": {"text": write("a", "a\nbc\n")}}, ["text"])
    assert Blocks(store).fingerprint == digest(expected).hex()
    # Format 3 has the length, the CRC-32 and the CRC-32C of the same bytes.
    sums = {
        "values/malformed": [2, 0x41D912FF, 0xF16177D2],
        "values/text": [5, 0x94F467B6, 0x09D1D92C],
    }
    described = [[["malformed", "bool", 0], ["text", "text", 0]], sums]
    assert store.fingerprint == digest(json.dumps(described).encode()).hex()


def test_a_reader_may_store_columns_that_are_no_features(store_of, write, monkeypatch):
    def read(source, pieces):
        columns = [*source.columns(["text"]), Column("answers", "text", 1), Column("at", "int64")]
        rows = [(1, ["a", ["ä", ""], 2**40]), (4, Malformed("bad.")), (9, ["b", [], 3])]
        return Reading(columns, chunked(0, [column.name for column in columns], rows))

    monkeypatch.setattr(readers, "read_raw", read)
    store = store_of({"path": write("a.jsonl", ""), "on_error": "skip"}, ["text"])
    assert store.features == ("text",)
    assert list(store.values("answers")) == [["ä", ""], [], []]
    assert list(store.values("at")) == [2**40, 0, 3]
    assert str(store.locate(1)).endswith("a.jsonl:4: bad.")


def test_a_reordered_store_follows_the_order_and_keeps_the_indices(store_of, monkeypatch):
    monkeypatch.setattr(reorder, "_RUN_BYTES", 30_000)
    first, second = records(400), records(300, seed=1)
    unweighted = [{name: row[name] for name in row if name != "weight"} for row in second]
    stores = [
        store_of(jsonl("a.jsonl", first), FEATURES),
        store_of(jsonl("b.jsonl", []), FEATURES),
        store_of({**jsonl("c.jsonl", [*unweighted, "malformed"]), "on_error": "skip"}, FEATURES),
    ]
    placeholder = {"text": "", "label": 0, "line": []}
    rows = [{"weight": 1, **row} for row in (*first, *unweighted, placeholder)]
    order = np.random.default_rng(0).permutation(701)
    store = reordered_store(stores, "key", lambda: order)
    assert as_lists(Shelf([store]).read(tf.range(701, dtype=tf.int64))) == {
        **{name: [rows[index][name] for index in order] for name in FEATURES},
        "index": order.tolist(),
        "malformed": (order == 700).tolist(),
    }
    assert len(store.shards) > 3
    assert reordered_store(stores, "key", lambda: pytest.fail("not cached")).shards == store.shards
    other = reordered_store(stores, "other key", lambda: order[::-1])
    assert list(other.values("index")) == order[::-1].tolist()
    with pytest.raises(ValueError, match="once"):
        reordered_store(stores, "no permutation", lambda: order // 2)
