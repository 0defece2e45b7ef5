import json
import os
import pathlib

import pytest
import tensorflow as tf

import tfseq
from tfseq.training import schedule


@pytest.mark.parametrize(
    ("flags", "batching"),
    [
        ("--maxlen 100", {"max_sentences": 80}),
        (
            "--batch_size=80 --max_sentences_per_device 20",
            {"max_sentences": 80, "max_sentences_per_device": 20},
        ),
        (
            "python train.py \\\r\n --token_batch_size 8000 \\\n --max_tokens_per_device 2000 # x",
            {"max_tokens": 8000, "max_tokens_per_device": 2000},
        ),
        ("--gradient_aggregation_steps 3", {"max_sentences": 80, "max_sentences_per_device": 27}),
        (
            "--token_batch_size 200 --gradient_aggregation_steps 4",
            {"max_tokens": 200, "max_tokens_per_device": 101},
        ),
    ],
)
def test_batching_flags_alone_make_a_config(convert, flags, batching):
    config, report = convert(f"--nematus_flags={flags}")
    assert config.batching.model_dump(exclude_defaults=True) == {"method": "sorted", **batching}
    assert {(each.max_length, each.eos) for each in config.features.values()} == {(101, True)}
    assert "No corpus was given" in report


def test_a_saved_config_keeps_its_ids_sizes_and_schedule(convert):
    os.mkdir("old")
    files = {
        "de.json": {"<EOS>": 0, "<GO>": 1, "<UNK>": 2, "<s>": 4, "grö@@": 3, "eos": 5, "rare": 6},
        "en.json": {"eos": 0, "UNK": 1, "the": 2},
        "model.json": {
            "datasets": ["a.de", "a.en"],
            "valid_source_dataset": "b.de",
            "valid_target_dataset": "b.en",
            "valid_token_batch_size": 500,
            "dictionaries": ["de.json", "en.json"],
            "source_vocab_sizes": [6],
            "target_vocab_size": -1,
            "model_type": "transformer",
            "state_size": 512,
            "learning_schedule": "transformer",
            "warmup_steps": 4000,
            "maxlen": 50,
            "saveFreq": 700,
            "patience": 10,
        },
    }
    for name, content in files.items():
        pathlib.Path("old", name).write_text(json.dumps(content, indent="\t"))
    config, report = convert("--config=old/model.json", "--nematus_flags=--maxlen 60 --no_shuffle")

    source, target = (tfseq.load_tokenizer(each.tokenizer) for each in config.features.values())
    assert source.encode(tf.constant(["grö@@ eos rare"])).to_list() == [[3, 5, source.unk_id]]
    assert target.encode(tf.constant(["the"])).to_list() == [[2]]
    assert (source.eos_id, source.bos_id, target.eos_id) == (0, 1, 0)
    assert config.data.train.corpora[0].files["target"] == (os.path.abspath("old/a.en"),)
    assert (config.features["target"].max_length, config.training.checkpoint_every) == (61, 700)
    assert (config.batching_for("eval").max_tokens, config.model.layers) == (500, 6)
    for step in (1, 4000, 9000):
        expected = 512**-0.5 * min(step**-0.5, step * 4000**-1.5)
        assert schedule.learning_rate(config.training, step - 1, 0) == pytest.approx(expected, 1e-5)
    assert (config.training.best_metric, config.training.patience) == ("loss", 11)
    assert config.training.epochs == 5000 and "Not carried over: - no_shuffle: true" in report
    assert "batch_size: 80" in report.split("Not carried over")[0]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--nematus_flags=80", "Give flags such as"),
        ("--nematus_flags=--batch_size", "batch_size: found True"),
        ("--nematus_flags=--batch_size '80", "Balance the quotes"),
        ("--nematus_flags=--dictionaries a b c", "without factors"),
        ("--nematus_flags=--dictionaries other.json other.json", "id of its own"),
        ("--nematus_flags=--gradient_aggregation_steps 2 --max_tokens_per_device 500", "Keep one"),
        ("--config=other.json", "neither OpenNMT-tf's"),
        ("--config=broken.json", "line 1 column 2"),
        ("--overwrite", "nothing to convert"),
    ],
)
def test_bad_input_gives_a_message(convert, argument, message):
    pathlib.Path("other.json").write_text('{"a": 3}')
    pathlib.Path("broken.json").write_text("{")
    assert message in convert(argument)[1]


def test_defaults_that_are_not_ours_are_carried_or_reported(convert):
    config, report = convert("--nematus_flags=--save_freq 0 --finish_after 900")
    assert (config.decoding.length_penalty, config.training.adam_beta2) == (0, 0.999)
    assert config.training.checkpoint_every == 900
    left = report.split("Not carried over")[1]
    for expected in ("translation_maxlen: 200", "'cross-entropy'", "output layer of its own"):
        assert expected in left

    flags = "--normalization_alpha --adam_beta2 0.9 --tie_decoder_embeddings"
    config, report = convert(f"--nematus_flags={flags}", "--overwrite")
    assert (config.decoding.length_penalty, config.training.adam_beta2) == (1, 0.9)
    assert "output layer" not in report


def test_bpe_codes_go_to_both_sides(convert):
    config, report = convert("--nematus_flags=--batch_size 8", "--bpe_codes=/codes")
    assert {(x.type, x.codes) for x in config.tokenizers.values()} == {("subword_nmt", "/codes")}
    assert "as they were before BPE" in report
