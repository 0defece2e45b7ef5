import json
import random
import statistics
from fractions import Fraction

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf
import yaml

import tfseq
from tests import support
from tfseq import cli, report
from tfseq.report.tables import filter_lines
from tfseq.support.randomness import hashes
from tfseq.transforms.columns import hashes_of_words
from tfseq.transforms.duplicates import Duplicates

ALL = [
    {"type": "min_words", "min": 2},
    {"type": "length_ratio", "max": 2.3},
    "copies",
    "duplicates",
    "in_eval",
]


def words(text):
    return tuple(text.encode().split())


def reference(pairs, held_out):
    """By index, the first of ALL that drops the pair."""
    known = [{words(pair[side]) for pair in held_out} - {()} for side in (0, 1)]
    seen, reasons = set(), {}
    for index, pair in enumerate(pairs):
        shorter, longer = sorted(len(words(text)) for text in pair)
        faults = {
            "min_words": shorter < 2,
            "length_ratio": 10 * longer > 23 * shorter,
            "copies": pair[0] == pair[1],
            "duplicates": pair in seen,
            "in_eval": words(pair[0]) in known[0] or words(pair[1]) in known[1],
        }
        seen.add(pair)
        if any(faults.values()):
            reasons[index] = next(name for name in faults if faults[name])
    return reasons


def with_faults(pairs):
    """The pairs with some of each fault among them, and a held-out set."""
    rng = random.Random(0)
    pairs, held_out = list(pairs), [("", "")]
    for _ in range(20):
        a, b, c, d, e, f = rng.sample(pairs, 6)
        planted = [a, (b[0], b[0]), (c[0], " ".join([c[1]] * 4)), (d[0], "x"), (a[0], f"{a[1]} ")]
        for pair in planted:
            pairs.insert(rng.randrange(len(pairs)), pair)
        held_out += [(f" {e[0]}\t".replace(" ", "  "), "new"), ("neu", f[1]), (b[1], b[0])]
    return pairs, held_out


def files_of(folder, name, pairs):
    sides = zip(("source", "target"), zip(*pairs, strict=True), strict=True)
    return {"files": {side: support.write_lines(folder / f"{name}.{side}", x) for side, x in sides}}


def config_of(folder, model, pairs, held_out, transforms):
    text = {"tokenizer": {"type": "sentencepiece", "model": model}}
    return {
        "features": {"source": text, "target": text},
        "data": {
            "train": {**files_of(folder, "train", pairs), "transforms": transforms},
            "eval": files_of(folder, "eval", held_out),
        },
        "batching": {"max_tokens": 20_000, "pool_size": len(pairs) // 3 + 1},
    }


def reasons_of(input_fn):
    runs = input_fn.scan(lambda raw, outcomes: (raw["index"], outcomes.dropped), "Reading")
    return {
        int(each): reason
        for index, dropped in runs
        for reason, mask in dropped.items()
        for each in index[mask]
    }


@pytest.fixture(scope="module")
def synthetic():
    sources = support.sentences(600, seed=1)
    targets = [" ".join(reversed(line.split())) + " ko" for line in sources]
    # Just at the limit, and just past it.
    edge = [("ba " * 50, "ko " * 115), ("ba " * 50, "ko " * 116)]
    return with_faults([*zip(sources, targets, strict=True), *edge])


def test_an_epoch_holds_just_what_the_reference_keeps(tmp_path, small_model, synthetic):
    input_fn = tfseq.make_input_fn(config_of(tmp_path, small_model, *synthetic, ALL), epochs=1)
    expected = reference(*synthetic)
    assert reasons_of(input_fn) == expected and len(set(expected.values())) == len(ALL)
    kept = sorted(support.indices(support.as_numpy(input_fn())))
    assert kept == [index for index in range(len(synthetic[0])) if index not in expected]


@pytest.mark.parametrize("name", ["paracrawl", "news"])
@pytest.mark.slow
def test_real_corpora_lose_what_the_reference_drops(tmp_path, small_model, corpora, name):
    if name == "news":
        sides = (support.read_lines(corpora / f"news/news.{side}") for side in ("de", "en"))
        pairs, held_out = with_faults(zip(*sides, strict=True))
    else:
        table = corpora / "tables/paracrawl.en-de.tsv"
        pairs = [tuple(line.split("\t")[2:4]) for line in support.read_lines(table)]
        held_out = pairs[::50]
    config = config_of(tmp_path, small_model, pairs, held_out, ALL)
    if name == "paracrawl":
        columns = {"source": 2, "target": 3}
        config["data"]["train"] = {"path": str(table), "columns": columns, "transforms": ALL}
    assert reasons_of(tfseq.make_input_fn(config)) == reference(pairs, held_out)


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_texts_hash_alike_just_where_their_words_are_alike(count):
    rng = random.Random(0)
    texts = ["".join(rng.choices("aab  \t\n\x01\xa0", k=rng.randrange(6))) for _ in range(count)]
    tidy = [b" ".join(words(text)) for text in texts]
    found, expected = (
        hashes_of_words(tf.constant(texts, tf.string)),
        hashes(tf.constant(tidy, tf.string)),
    )
    assert found.numpy().tolist() == expected.numpy().tolist()


def test_tokens_are_held_against_the_median(tmp_path, small_model, synthetic):
    # Without spaces, and a third as long.
    pairs = [
        (source, target.replace(" ", "")[: len(target) // 3]) for source, target in synthetic[0]
    ]
    transforms = [{"type": "length_ratio", "max": 2, "unit": "tokens"}]
    input_fn = tfseq.make_input_fn(config_of(tmp_path, small_model, pairs, pairs[:1], transforms))
    encode = sentencepiece.SentencePieceProcessor(small_model).encode
    ratios = {
        index: Fraction(len(encode(source)) + 2, len(encode(target)) + 2)
        for index, (source, target) in enumerate(pairs)
        if target
    }
    usual = statistics.median_high(ratios.values())
    expected = {index for index, ratio in ratios.items() if not usual / 2 <= ratio <= usual * 2}
    found = {index for index, why in reasons_of(input_fn).items() if why == "length_ratio"}
    assert found == expected and 0 < len(found) < 60


def test_duplicates_go_by_all_features_within_their_corpus_and_are_found_once(
    tmp_path, monkeypatch
):
    def corpus(name, *records):
        keys = ("ids", "label", "weight")
        lines = [json.dumps(dict(zip(keys, each, strict=True))) for each in records]
        path = support.write_lines(tmp_path / f"{name}.jsonl", lines)
        return {"path": path, "on_error": "skip", "transforms": ["duplicates"]}

    one, other = [[1, 2], [3]], [[1], [2, 3]]
    first = corpus("a", (one, "bad", 1), (one, 0, 1), (one, 1, 1), (other, 0, 1), (one, 0, 2))
    config = {
        "features": {
            "ids": {"type": "ids", "rank": 2},
            "label": {"type": "label"},
            "weight": {"type": "number"},
        },
        "data": {
            "train": {"corpora": [first, corpus("b", (one, 0, 1), (one, 0, 1), ([[4]], 0, 1))]}
        },
    }
    expected = {0: "malformed", 4: "duplicates", 6: "duplicates"}
    assert reasons_of(tfseq.make_input_fn(config)) == expected
    with monkeypatch.context() as patch:
        patch.setattr(Duplicates, "measurer", None)
        assert tfseq.make_input_fn(config).split.sample_counts["dropped"]["duplicates"] == 2
    config["data"]["train"]["transforms"] = [{"type": "duplicates", "features": ["ids"]}]
    assert reasons_of(tfseq.make_input_fn(config)).keys() == {0, 2, 4, 5, 6}


def test_a_position_knows_the_examples_that_in_eval_drops(tmp_path, small_model):
    pairs = [("ba", "ko"), ("ma", "lo"), ("ri", "su")]

    def opened(*held_out):
        transforms = [{"type": "in_eval", "feature": "source"}]
        config = config_of(tmp_path, small_model, pairs, [("ba", "lo")], transforms)
        config["data"]["infer"] = files_of(tmp_path, "infer", held_out)
        input_fn = tfseq.make_input_fn(config)
        return input_fn.fingerprints, input_fn.split.sample_counts["kept"]

    first, same, other = opened(("a", "b")), opened(("c", "su")), opened(("ri", "b"))
    assert first == same and first[0] != other[0] and (first[1], other[1]) == (2, 1)


@pytest.mark.slow
def test_check_gives_the_lines_that_drop_what_it_finds(tmp_path, small_model, synthetic, capsys):
    pairs, held_out = synthetic
    config = config_of(tmp_path, small_model, pairs, [*held_out, pairs[7]], [])
    found = report.check(tfseq.load_config(config))["findings"]
    found = {each["kind"]: each for each in found if each["filter"]}
    kinds = ["copies", "duplicates", "length_ratio", "in_training", "input_in_training"]
    assert found.keys() == set(kinds)
    assert found["copies"]["count"] == sum(source == target for source, target in pairs)
    assert found["duplicates"]["count"] == len(pairs) - len(set(pairs))
    assert found["in_training"]["filter"] == {"type": "in_eval", "together": ["source", "target"]}

    suggested = [yaml.safe_load("\n".join(filter_lines(found[kind])[1:])) for kind in kinds]
    config["data"]["train"]["transforms"] = [each["transforms"][0] for each in suggested]
    path, listing = tmp_path / "config.yaml", tmp_path / "dropped.jsonl"
    path.write_text(yaml.safe_dump(config))
    assert cli.run(["check", f"--config={path}", f"--dropped={listing}"]) == 0
    printed = capsys.readouterr().out
    assert f"The filter copies drops {found['copies']['count']} of" in printed
    assert "To drop them" not in printed
    records = [json.loads(line) for line in support.read_lines(listing)]
    for each in records:
        assert each["file"].endswith("train.source")
        assert tuple(each["text"].values()) == pairs[each["line"] - 1]
    reasons = np.array([each["reason"] for each in records])
    for kind in kinds[:3]:
        assert 0 < (reasons == kind).sum() <= found[kind]["count"]
        assert {place["line"] for place in found[kind]["places"]} <= {r["line"] for r in records}


@pytest.mark.parametrize(
    ("mode", "transform", "message"),
    [
        ("eval", "copies", ":6: .*only for data.train"),
        ("train", "{type: in_eval, feature: sourc}", ":6: .*Did you mean 'source'"),
        ("train", "{type: in_eval, feature: source, together: [source, n]}", ":6: .*Keep one"),
        ("train", "{type: length_ratio, max: 0.5}", ":6: .*greater than or equal to 1"),
        ("train", "{type: min_words, min: 1, features: [n]}", "'n', which is no text"),
        ("train", "copies", "needs 2 texts, but found only source"),
        ("train", "in_eval", "finds no text in data.eval or data.infer"),
    ],
)
def test_a_filter_that_cannot_work_is_refused(tmp_path, mode, transform, message):
    support.write_lines(tmp_path / "a.jsonl", ['{"source": [1], "n": 1}'])
    lines = ["features: {source: {type: ids}, n: {type: label}}", "data:", f"  {mode}:"]
    lines += ["    path: a.jsonl", "    transforms:", f"      - {transform}"]
    with pytest.raises(tfseq.Error, match=message):
        tfseq.make_input_fn(support.write_lines(tmp_path / "config.yaml", lines), mode)


def test_a_dataset_of_your_own_has_no_whole_split():
    config = {"features": {"a": {"type": "ids"}}, "data": {"train": {"transforms": ["duplicates"]}}}
    with pytest.raises(tfseq.PluginError, match="whole split"):
        tfseq.batches(tf.data.Dataset.from_tensors({"a": [1]}), config)
