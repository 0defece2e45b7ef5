"""`holdout` and `limit`."""

import random

import pytest

import tfseq
from tests import support

LINES = support.sentences(900, longest=9)
# Some come three times, and one very often.
WITH_COPIES = LINES + LINES[:100] * 2 + ["ba"] * 300


@pytest.fixture
def config_of(tmp_path, small_model):
    def make(corpora, holdout, name="a", **settings):
        files = (support.write_lines(tmp_path / f"{name}{at}", x) for at, x in enumerate(corpora))
        return {
            "features": {"text": {"tokenizer": {"type": "sentencepiece", "model": small_model}}},
            "data": {
                "train": {"corpora": [{"files": {"text": path}} for path in files]},
                "eval": {"holdout": holdout},
            },
            **settings,
        }

    return make


def texts(config, mode):
    input_fn = tfseq.make_input_fn(config, mode)
    values = list(input_fn.values("text"))
    return sorted(values[index] for index in support.rows_of(input_fn)["index"].numpy())


@pytest.mark.parametrize("holdout", [100, 0.1])
def test_copies_fall_on_one_side_whatever_the_seed_and_the_files(config_of, holdout):
    config = config_of([WITH_COPIES], holdout)
    train, held = texts(config, "train"), texts(config, "eval")
    assert sorted(train + held) == sorted(WITH_COPIES) and not {*train} & {*held}
    assert len(held) == 100 if holdout == 100 else 60 < len({*held}) < 120
    shuffled = random.Random(0).sample(WITH_COPIES, len(WITH_COPIES))
    assert texts(config_of([shuffled[:500], shuffled[500:]], holdout, "b", seed=5), "eval") == held
    found = tfseq.make_input_fn(config, "eval").locate(7)
    assert WITH_COPIES[found.line - 1] == found.text["text"] and found.file.endswith("a0")


def test_a_pair_its_reverse_and_a_copy_with_spare_spaces_fall_on_one_side(config_of):
    config = config_of([LINES[:300], LINES[300:600], [f"{x} " for x in LINES[:300]]], 0.2)
    a, b, spaced = (each["files"]["text"] for each in config["data"]["train"]["corpora"])
    config["features"]["other"] = config["features"]["text"]
    pairs = [(a, b), (b, a), (spaced, b)]
    config["data"]["train"]["corpora"] = [{"files": {"text": x, "other": y}} for x, y in pairs]
    index = support.rows_of(tfseq.make_input_fn(config))["index"].numpy()
    first, *others = ({*index[index // 300 == number] % 300} for number in range(3))
    assert 200 < len(first) < 280 and others == [first, first]


def test_prepared_ids_keep_the_holdout_out_and_follow_a_change_of_it(config_of, tmp_path):
    config = config_of([LINES], 100, cache_dir=str(tmp_path / "cache"))
    online = support.as_numpy(tfseq.make_input_fn(config, epochs=1)())
    assert tfseq.prepare(config)["eval"]["complete"]
    input_fn = tfseq.make_input_fn(config, epochs=1)
    assert input_fn.prepared and support.same_batches(support.as_numpy(input_fn()), online)
    assert input_fn.stats()["dropped"] == {"held_out": 100}
    config["data"]["eval"]["holdout"] = 101
    assert not tfseq.make_input_fn(config).prepared
    with pytest.raises(tfseq.CheckpointError):
        tfseq.make_input_fn(config, start=online[0]["position"])


def test_a_later_phase_changes_no_count_and_trains_on_no_copy(config_of):
    held = texts(config_of([LINES[:500]], 50), "eval")
    config = config_of([LINES[:500], LINES], 50)
    phases = [{"corpora": [0], "until": {"examples": 10}}, {"corpora": [1]}]
    config["data"]["train"]["phases"] = phases
    assert texts(config, "eval") == held
    counts = tfseq.make_input_fn(config).phases[1].split.sample_counts
    assert counts["dropped"] == {"held_out": sum(line in held for line in LINES)}
    config["data"]["train"]["corpora"].reverse()
    phases[0]["corpora"], phases[1]["corpora"] = [1], [0]
    assert texts(config, "eval") == held


@pytest.mark.parametrize(
    ("holdout", "message"), [(900, "has 900 examples. Lower it"), (1.5, "holdout"), (0, "holdout")]
)
def test_a_bad_holdout_is_refused(config_of, holdout, message):
    with pytest.raises(tfseq.Error, match=message):
        tfseq.make_input_fn(config_of([LINES], holdout))


@pytest.mark.parametrize("limit", [1, 256, 700, 900])
def test_a_limit_keeps_the_first_examples_and_reads_no_further(config_of, tmp_path, limit):
    config = config_of([LINES[:600]], None)
    (tmp_path / "b").write_bytes("\n".join(LINES[600:]).encode() + b"\n\xff\n")
    corpus = {"files": {"text": [str(tmp_path / "a0"), str(tmp_path / "b")]}, "limit": limit}
    input_fn = tfseq.make_input_fn(config | {"data": {"train": corpus}})
    assert list(input_fn.values("text")) == LINES[:limit]
