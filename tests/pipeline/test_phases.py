"""A mix that changes: phases, weights by tokens, and the examples behind an update."""

import collections
import logging

import numpy as np
import pytest

import tfseq
from tests import support
from tests.stored import epochs
from tfseq.support import order

SIZES = {"web": 50, "code": 23, "domain": 11}
PHASES = [
    {"weights": {"web": 4, "code": 1}, "until": {"examples": 58}},
    {"corpora": ["code"], "until": {"passes": {"code": 1.5}}, "batching": {"max_sentences": 13}},
    {
        "weights": {"web": 1, "domain": 1},
        "batching": {"max_sentences": 20},
        "transforms": [{"type": "word_noise", "feature": "text", "drop": 0.3}],
    },
]


@pytest.fixture
def text(tmp_path):
    vocabulary = support.write_lines(tmp_path / "words", ["<blank>", "<s>", "</s>", *epochs.WORDS])
    return {"tokenizer": {"type": "whitespace", "vocabulary": vocabulary}}


@pytest.fixture
def config_of(tmp_path, text):
    lines = {name: epochs.lines(size, size, 9, 1) for name, size in SIZES.items()}
    paths = {name: support.write_lines(tmp_path / name, lines[name]) for name in SIZES}

    def make(phases, names=tuple(SIZES), cache="cache", **train):
        corpora = [{"name": name, "files": {"text": paths[name]}} for name in names]
        return {
            "cache_dir": str(tmp_path / cache),
            "features": {"text": text},
            "data": {"train": {"corpora": corpora, "phases": phases, **train}},
            "batching": {"method": "sorted", "max_sentences": 16, "pool_size": 32},
        }

    return make


def updates(input_fn, workers=1):
    """Each update's position, and its examples' indices and ids."""
    found = collections.defaultdict(list)
    for batch in support.batches_of_all(input_fn, workers):
        found[tuple(batch["position"].tolist())] += [
            (int(index), ids[:length].tolist())
            for index, ids, length in zip(
                batch["index"], batch["text_ids"], batch["text_length"], strict=True
            )
            if index >= 0
        ]
    return [(position, sorted(rows)) for position, rows in found.items()]


def assert_even(found, sizes):
    """At the end of every pool, no example of a corpus has come twice more often than another."""
    counts, edges = np.zeros(sum(sizes), int), np.cumsum(sizes)[:-1]
    for (position, rows), (following, _) in zip(found, [*found[1:], ((), ())], strict=True):
        np.add.at(counts, [index for index, _ in rows], 1)
        if position[:2] != following[:2]:
            assert max(np.ptp(each) for each in np.split(counts, edges)) <= 1
    return [each.sum() for each in np.split(counts, edges)]


@pytest.mark.slow
def test_every_update_of_three_phases_resumes_to_the_unbroken_stream(config_of):
    online, prepared = config_of(PHASES), config_of(PHASES, cache="prepared")
    assert tfseq.prepare(prepared)["train"]["complete"]
    input_fn = tfseq.make_input_fn(online, epochs=3)
    unbroken = updates(input_fn)
    assert len({position[4] for position, _ in unbroken}) >= 3
    assert assert_even(unbroken, list(SIZES.values())) == [46 + 22, 12 + 34, 22]
    assert [len(rows) for _, rows in unbroken].count(13) and max(len(x) for _, x in unbroken) == 20
    for number, (position, rows) in enumerate(unbroken):
        resumed = tfseq.make_input_fn([online, prepared][number % 2], epochs=3, start=position)
        assert resumed.prepared == ("text",) * (number % 2 and resumed.phase.number < 2)
        assert updates(resumed, workers=1 + (number % 5 == 1)) == unbroken[number + 1 :]
        lines = [input_fn.locate(index) for index in sorted({index for index, _ in rows})]
        assert input_fn.examples_at(position) == lines


@pytest.mark.parametrize(
    ("position_format", "names", "mix"),
    [(3, ["web", "code"], {}), (1, ["web"], {}), (2, ["web", "code"], {"temperature": 3})],
)
@pytest.mark.slow
def test_a_running_job_takes_a_new_corpus_and_a_doubled_budget(
    config_of, position_format, names, mix
):
    before = config_of([], names, **mix)
    start = support.released_start(before, position_format)
    first = updates(tfseq.make_input_fn(before, epochs=2, start=start))
    done = next(at for at, (position, _) in enumerate(first) if position[:2] == (1, 0))
    position = first[done][0]
    phases = [
        {"corpora": names, **mix, "until": {"position": position}},
        {"weights": {"web": 2, "code": 1, "domain": 1}, "batching": {"max_sentences": 32}},
    ]
    later = updates(tfseq.make_input_fn(config_of(phases), epochs=4, start=position))
    rest_of_pool = [each for each in first[done + 1 :] if each[0][:2] == position[:2]]
    assert rest_of_pool and later[: len(rest_of_pool)] == rest_of_pool
    assert min(assert_even(first[: done + 1] + later, list(SIZES.values()))) > 20
    assert max(len(rows) for _, rows in later) > 16
    assert updates(tfseq.make_input_fn(config_of(phases), epochs=4)) == first[: done + 1] + later


def test_a_position_knows_its_own_phase_and_those_before_it(config_of):
    def is_accepted(position, number, **changes):
        phases = [each | (changes if at == number else {}) for at, each in enumerate(PHASES)]
        try:
            return bool(tfseq.make_input_fn(config_of(phases), start=position))
        except tfseq.CheckpointError:
            return False

    positions = [
        position for position, _ in updates(tfseq.make_input_fn(config_of(PHASES), epochs=3))
    ]
    early, cut_short, late = positions[0], positions[2], positions[-1]
    assert cut_short[:2] == (0, 1)
    assert is_accepted(early, 2, weights={"web": 3, "domain": 1})
    assert is_accepted(early, 0, until={"examples": 70})
    assert not is_accepted(early, 0, weights={"web": 3, "code": 1})
    assert not is_accepted(cut_short, 0, until={"examples": 30}) and is_accepted(cut_short, 2)
    assert not is_accepted(late, 0, until={"examples": 57})


def test_ids_are_prepared_once_for_each_corpus(config_of, tmp_path):
    tfseq.prepare(config_of([], ["web", "code"]))
    before = set(tmp_path.glob("cache/*/shard-00000"))
    tfseq.prepare(config_of([PHASES[0], {"weights": {"domain": 1, "web": 2}}]))
    after = set(tmp_path.glob("cache/*/shard-00000"))
    assert before < after and len(after) == 6


@pytest.mark.parametrize("overflow", ["split", "drop"])
@pytest.mark.slow
def test_weights_by_tokens_hold_after_filters(tmp_path, text, caplog, overflow):
    rng = np.random.default_rng(0)
    lengths = {"long": rng.lognormal(4, 1.2, 9000), "short": rng.integers(0, 9, 30_000)}
    corpora = [
        {
            "name": name,
            "weight": weight,
            "files": {
                "text": support.write_lines(
                    tmp_path / name, ("ba " * int(x) for x in lengths[name])
                )
            },
        }
        for name, weight in (("long", 3), ("short", 1))
    ]
    train = {
        "corpora": corpora,
        "weight_by": "tokens",
        "transforms": [{"type": "min_words", "min": 3}],
    }
    config = {
        "features": {"text": text | {"max_length": 128, "overflow": overflow}},
        "data": {"train": train},
    }
    with caplog.at_level(logging.INFO, "tfseq"):
        input_fn = tfseq.make_input_fn(config, epochs=5)
    assert "shares of the tokens, going by a sample: long 75%, short 25%" in caplog.text
    tokens = np.zeros(2)
    for batch in input_fn().as_numpy_iterator():
        np.add.at(tokens, batch["corpus"], batch["text_length"])
    np.testing.assert_allclose(tokens / tokens.sum(), [0.75, 0.25], rtol=0.02)
    counted = input_fn.stats()["corpora"]["long"]
    assert counted["token_share"] == pytest.approx(0.75, abs=0.015) and counted["share"] < 0.4


def test_a_phase_may_last_so_many_tokens(config_of):
    phases = [{"corpora": ["web"], "until": {"tokens": 2000}}, {"corpora": ["code", "domain"]}]
    found = updates(tfseq.make_input_fn(config_of(phases), epochs=10))
    tokens = sum(len(ids) for _, rows in found for index, ids in rows if index < SIZES["web"])
    assert tokens == pytest.approx(2000, rel=0.02)


def test_very_long_documents_fill_their_updates_a_part_at_a_time(tmp_path, text, monkeypatch):
    lines = [f"{word} " * 1000 for word in epochs.WORDS[:10] * 30]
    config = {
        "features": {"text": text | {"max_length": 8, "overflow": "truncate"}},
        "data": {"train": {"files": {"text": support.write_lines(tmp_path / "a", lines)}}},
        "batching": {"max_sentences": 32},
    }
    for constant, value in (("POOL_BYTES", 2**15), ("POOL_BYTE_LIMIT", 2**16)):
        monkeypatch.setattr(order, constant, value)
    input_fn = tfseq.make_input_fn(config, epochs=1)
    found = updates(input_fn)
    assert input_fn.phase.pools.is_oversized and np.median([len(x) for _, x in found]) == 32
    rows = sorted(row for _, own in found for row in own)
    assert rows == [(index, [3 + index % 10] * 8) for index in range(300)]


@pytest.mark.parametrize(
    ("phases", "message"),
    [
        ([{"weights": {"wep": 1}}], "no corpus 'wep'. Did you mean 'web'"),
        ([{}, {}], "phase 0: every phase but the last has an `until`. Add one"),
        ([{"until": {"examples": 5}}], "Remove it"),
        ([{"until": {"examples": 5, "tokens": 5}}, {}], "give one of"),
        ([{"corpora": "web", "until": {"passes": {"code": 1}}}, {}], "draws no corpus 'code'"),
        ([{"corpora": ["web", "code"]}], "no phase draws the corpus 'domain'"),
        ([{"batching": {"max_token": 5}}], "Did you mean 'max_tokens'"),
        ([{"batching": {"order": "ascending"}}], "order: shuffled"),
        ([{"until": {"position": [0, 9, 1, 3, 0]}}, {}], "does not lie in that phase"),
        (
            [
                {"until": {"examples": 5}},
                {"transforms": [{"type": "mask_tokens", "feature": "text", "mask_token": "ba"}]},
            ],
            "differ in text_labels, text_loss_mask",
        ),
    ],
)
def test_bad_phases_are_refused(config_of, phases, message):
    with pytest.raises(tfseq.ConfigError, match=message):
        tfseq.make_input_fn(config_of(phases))
