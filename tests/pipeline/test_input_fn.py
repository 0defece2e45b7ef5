import collections
import gzip
import logging

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf

import tfseq
from tests import support
from tests.support import as_numpy, ids_by_index, indices, same_batches

SOURCES, TARGETS = support.sentences(700, seed=1), support.sentences(700, seed=2)


@pytest.fixture
def configure(tmp_path, small_model):
    def build(sources=SOURCES, targets=TARGETS, feature=None, **batching):
        return support.pair_config(tmp_path, small_model, sources, targets, feature, **batching)

    return build


@pytest.fixture(scope="module")
def reference(small_model):
    return sentencepiece.SentencePieceProcessor(small_model)


def epoch(config, mode="train"):
    return as_numpy(tfseq.make_input_fn(config, mode, epochs=1)())


@pytest.mark.parametrize(
    ("names", "pieces"),
    [
        (("news/news.de", "news/news.en"), 4000),
        (("blank-lines/devtest.bn", "blank-lines/devtest.en"), 1000),
    ],
    ids=["news", "blank-lines"],
)
@pytest.mark.slow
def test_an_epoch_of_real_text_holds_each_kept_example_once(corpora, tmp_path, names, pieces):
    sources, targets = (support.read_lines(corpora / name) for name in names)
    step = 1 + len(sources) // 5000
    model = support.train_sentencepiece(
        tmp_path / "sp", (sources + targets)[::step], vocab_size=pieces
    )
    reference = sentencepiece.SentencePieceProcessor(model)
    expected = {
        index: (source, [*target, reference.eos_id()])
        for index, (source, target) in enumerate(
            zip(reference.encode(sources), reference.encode(targets), strict=True)
        )
        if 0 < len(source) <= 256 and 0 < len(target) < 256
    }
    for method in ("buckets", "sorted"):
        config = support.pair_config(tmp_path, model, [], [], {"max_length": 256}, method=method)
        files = {"source": corpora / names[0], "target": corpora / names[1]}
        input_fn = tfseq.make_input_fn({**config, "data": {"train": {"files": files}}}, epochs=2)
        both = as_numpy(input_fn())
        first, second = ([b for b in both if b["position"][0] == number] for number in (0, 1))

        assert sorted(indices(first)) == sorted(indices(second)) == list(expected)
        assert indices(first) != indices(second)
        assert max(b[key].size for b in both for key in ("source_ids", "target_ids")) <= 4096
        found = ids_by_index(first, "source"), ids_by_index(first, "target")
        wrong = sum((found[0][i], found[1][i]) != pair for i, pair in expected.items())
        assert wrong <= 0.0005 * len(expected)
        stats = input_fn.stats()
        assert (stats["kept"], stats["updates_per_epoch"]) == (len(expected), len(first))
        assert sum(stats["dropped"].values()) == len(sources) - len(expected) > 0


@pytest.mark.parametrize("method", ["buckets", "sorted", "packed"])
@pytest.mark.slow
def test_the_seed_decides_the_stream_and_the_graph_calls_no_python(configure, method):
    config = configure(feature={"max_length": 128}, method=method, max_tokens=512, pool_size=300)
    dataset = tfseq.make_input_fn(config, epochs=1)()
    assert same_batches(as_numpy(dataset), epoch(config))
    assert indices(as_numpy(dataset)) != indices(epoch({**config, "seed": 2}))

    graph = tf.compat.v1.GraphDef.FromString(dataset._as_serialized_graph().numpy())
    ops = {node.op for function in graph.library.function for node in function.node_def}
    ops |= {node.op for node in graph.node}
    assert "TFRecordDatasetV2" in ops
    assert not {op for op in ops if "PyFunc" in op or "Generator" in op}
    assert ("GroupByWindowDataset" in ops) == (method == "buckets")


def test_a_batch_follows_the_contract(configure, reference):
    batch = next(iter(tfseq.make_input_fn(configure(max_sentences=7, method="sorted"))()))
    assert {key: (value.dtype.name, value.shape.rank) for key, value in batch.items()} == {
        **{f"{name}_ids": ("int32", 2) for name in ("source", "target")},
        **{f"{name}_length": ("int32", 1) for name in ("source", "target")},
        **{f"{name}_update_tokens": ("int32", 0) for name in ("source", "target")},
        "update_examples": ("int32", 0),
        "index": ("int64", 1),
        "corpus": ("int64", 1),
        "weight": ("float32", 1),
        "ends_update": ("bool", 0),
        "position": ("int64", 1),
    }
    rows = [reference.encode(TARGETS[index], add_eos=True) for index in batch["index"]]
    padded = tf.data.experimental.from_list(list(map(tf.constant, rows))).padded_batch(7)
    np.testing.assert_array_equal(batch["target_ids"], padded.get_single_element())
    assert batch["target_update_tokens"] == sum(map(len, rows))
    assert batch["update_examples"] == len(rows)


def test_training_drops_and_counts_what_evaluation_keeps(configure, reference, caplog):
    long = " ".join(SOURCES[:9])
    config = configure(
        ["ba", "", "ba", " \t", long, ""], ["ko", "ko", "  ", "", "ko", long], {"max_length": 12}
    )
    with caplog.at_level(logging.WARNING, "tfseq"):
        training = tfseq.make_input_fn(config, epochs=1)
        evaluation = tfseq.make_input_fn(config, "eval")
    assert "1 kept, 4 dropped as empty, 1 dropped as too_long" in caplog.text
    assert "6 kept, 2 cut" in caplog.text
    assert indices(as_numpy(training())) == [0]
    assert training.stats()["dropped"] == {"empty": 4, "too_long": 1}

    batches = as_numpy(evaluation())
    sources, targets = ids_by_index(batches, "source"), ids_by_index(batches, "target")
    assert sources[1] == sources[3] == []
    assert targets[2] == [reference.eos_id()]
    assert sources[4] == reference.encode(long)[:12]
    assert targets[5] == reference.encode(long)[:12]


def test_a_large_corpus_logs_its_drops_from_the_graph(configure, capfd):
    sources = ["ba"] * 9000
    sources[1] = sources[8999] = ""
    assert len(indices(epoch(configure(sources, sources)))) == 8998
    assert "of 9000 examples in pool 0, 2 dropped as empty." in capfd.readouterr().err


def test_a_batch_of_blank_lines_keeps_its_types(configure):
    (batch,) = epoch(configure(["", " ", "\t"], ["", "", ""]), "infer")
    assert batch["source_ids"].dtype == np.int32
    assert batch["source_ids"].shape == (3, 1)
    assert batch["source_length"].tolist() == [0, 0, 0]


def test_an_empty_file_gives_no_batch_to_infer(configure):
    assert epoch(configure([], []), "infer") == []


@pytest.mark.parametrize(
    ("lines", "message"),
    [(["", " "], "none of the 2 examples.*2 dropped as empty"), ([], "no examples")],
)
def test_nothing_to_train_on_is_an_error(configure, lines, message):
    with pytest.raises(tfseq.DataError, match=message):
        tfseq.make_input_fn(configure(lines, lines))


def test_pools_that_keep_nothing_are_passed_over(configure):
    lines = [""] * 20_000
    lines[19_999] = "ba"
    dataset = tfseq.make_input_fn(configure(lines, lines, pool_size=5000))()
    assert indices(as_numpy(dataset.take(2))) == [19_999] * 2


def test_gzip_changes_nothing(configure, tmp_path):
    config = configure(method="sorted")
    plain = epoch(config)
    for name, path in config["data"]["train"]["files"].items():
        with open(path, "rb") as file:
            (tmp_path / f"{name}.gz").write_bytes(gzip.compress(file.read()))
    config["data"]["train"] = {
        "files": {name: tmp_path / f"{name}.gz" for name in config["features"]}
    }
    assert same_batches(epoch(config), plain)


def test_a_truncated_target_has_no_end_and_pad_to_fixes_the_shape(configure, reference):
    config = configure(feature={"pad_to": 16, "overflow": "truncate", "bos": True}, max_tokens=100)
    input_fn = tfseq.make_input_fn(config, epochs=1)
    assert input_fn().element_spec["source_ids"].shape.as_list() == [None, 16]
    batches = as_numpy(input_fn())
    assert max(len(batch["index"]) for batch in batches) == 6
    bos, eos = reference.bos_id(), reference.eos_id()
    expected = [[bos, *ids, eos][:16] for ids in reference.encode(TARGETS)]
    assert ids_by_index(batches, "target") == dict(enumerate(expected))
    pairs = zip(reference.encode(SOURCES), reference.encode(TARGETS), strict=True)
    assert input_fn.stats()["cut"] == sum(len(s) > 15 or len(t) > 14 for s, t in pairs)


def test_split_pieces_add_up_to_the_line(configure, reference):
    lines = ["", *TARGETS[:99]]
    config = configure(lines, lines, {"max_length": 9, "overflow": "split"}, max_tokens=64)
    del config["features"]["source"], config["data"]["eval"]["files"]["source"]
    batches = epoch(config, "eval")
    rows = (
        (b, [ids[:n].tolist() for ids, n in zip(b["target_ids"], b["target_length"], strict=True)])
        for b in batches
    )
    pieces = list(tfseq.restore_order(rows))
    eos = reference.eos_id()
    assert sum(pieces, []) == [id_ for ids in reference.encode(lines) for id_ in (*ids, eos)]
    assert all(len(each) in (8, 9) or each[-1] == eos for each in pieces)
    assert [eos] not in pieces[1:]


@pytest.mark.parametrize(
    ("method", "order"),
    [
        ("sorted", "ascending"),
        ("sorted", "descending"),
        ("buckets", "ascending"),
        ("buckets", "descending"),
    ],
)
@pytest.mark.slow
def test_a_curriculum_spans_the_whole_epoch(configure, method, order):
    config = configure(method=method, order=order, sort_by="target", max_tokens=400, pool_size=150)
    batches = epoch(config)
    assert sorted(indices(batches)) == list(range(700))
    assert batches[-1]["position"][1] == 4
    descending = order == "descending"
    lengths = [n for b in batches for n in sorted(b["target_length"], reverse=descending)]
    assert lengths == sorted(lengths, reverse=descending)
    assert max(b[key].size for b in batches for key in ("source_ids", "target_ids")) <= 400


def test_inference_is_batched_by_length_and_can_be_put_back(configure, reference):
    config = configure(max_tokens=300, pool_size=256)
    config["data"]["infer"] = {"files": {"source": config["data"]["train"]["files"]["source"]}}
    batches = epoch(config, "infer")
    assert "target_ids" not in batches[0]
    assert indices(batches) != list(range(700))
    restored = tfseq.restore_order((batch, batch["source_length"]) for batch in batches)
    assert list(restored) == [len(ids) for ids in reference.encode(SOURCES)]


def test_a_cap_too_small_for_a_kept_example_names_it(configure, monkeypatch):
    lines = ["ba"] * 20_000
    lines[19_998] = "ba " * 60
    config = configure(lines, lines, max_tokens=200, max_tokens_per_device=50)
    with pytest.raises(tfseq.ConfigError, match="source:19999: .*max_tokens_per_device is 50"):
        tfseq.make_input_fn(config)

    monkeypatch.setattr("tfseq.pipeline.preflight.scan", lambda *_: pytest.fail("a second pass"))
    config["batching"]["max_tokens_per_device"] = 40
    with pytest.raises(tfseq.ConfigError, match="source:19999: .*max_tokens_per_device is 40"):
        tfseq.make_input_fn(config)


def test_a_small_embedding_is_refused_at_load(configure):
    with pytest.raises(tfseq.ConfigError, match="source: embedding_rows is 199.* has 200 ids"):
        tfseq.load_config(configure(feature={"embedding_rows": 199}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"mode": "trian"}, "Did you mean 'train'"), ({"epochs": -1}, "epochs is -1")],
)
def test_bad_arguments_are_named(configure, arguments, message):
    with pytest.raises(tfseq.ConfigError, match=message):
        tfseq.make_input_fn(configure(), **arguments)


def test_an_input_fn_can_be_made_while_a_graph_is_built(configure):
    config = configure(max_sentences=5, method="sorted")

    @tf.function(autograph=False)
    def count():
        dataset = tfseq.make_input_fn(config, epochs=1)()
        return dataset.reduce(0, lambda total, batch: total + tf.size(batch["index"]))

    assert count() == 700


def test_labels_weights_ids_and_bad_records_reach_the_batch(tmp_path):
    records = [
        '{"tokens": [[1, 2], [3]], "label": "no", "weight": 0.5}',
        '{"tokens": broken',
        '{"tokens": [[], [4, 5, 6], [7]], "label": "yes", "weight": 2}',
    ]
    path = support.write_lines(tmp_path / "data.jsonl", records)
    config = {
        "features": {
            "tokens": {"type": "ids", "pad_id": 9},
            "label": {"type": "label", "names": ["yes", "no"]},
            "weight": {"type": "number"},
        },
        "data": {"train": {"path": path, "on_error": "skip"}},
    }
    input_fn = tfseq.make_input_fn(config, epochs=1)
    (batch,) = as_numpy(input_fn())
    assert batch["index"].tolist() == [0, 2]
    assert batch["tokens_ids"].tolist() == [
        [[1, 2, 9], [3, 9, 9], [9, 9, 9]],
        [[9, 9, 9], [4, 5, 6], [7, 9, 9]],
    ]
    assert batch["tokens_counts"].tolist() == [[2, 1, 0], [0, 3, 1]]
    assert (batch["label"].tolist(), batch["weight"].tolist()) == ([1, 0], [0.5, 2])
    assert input_fn.stats()["dropped"] == {"malformed": 1}


def test_mixed_corpora_are_each_read_pass_by_pass_and_located(configure, tmp_path):
    config = configure(method="sorted", max_sentences=40, pool_size=300)
    small = support.write_lines(tmp_path / "small", TARGETS[:100])
    config["data"]["train"] = {
        "corpora": [
            {**config["data"]["train"], "weight": 1},
            {"files": {"source": small, "target": small}, "weight": 1},
        ]
    }
    input_fn = tfseq.make_input_fn(config, epochs=7)
    batches = as_numpy(input_fn())
    first = collections.Counter(indices(b for b in batches if b["position"][0] == 0))
    assert [first[index] for index in range(700, 800)] == [4] * 100
    assert sorted(first[index] for index in range(700)) == [0] * 300 + [1] * 400
    assert collections.Counter(indices(batches)) == {i: 4 if i < 700 else 28 for i in range(800)}

    resumed = tfseq.make_input_fn(config, epochs=7, start=batches[50]["position"])
    assert same_batches(as_numpy(resumed()), batches[51:])
    where = input_fn.locate(703)
    assert (where.file, where.line, where.text["source"]) == (small, 4, TARGETS[3])
    with pytest.raises(tfseq.DataError, match="filler"):
        input_fn.locate(-1)
