import collections
import os
import pathlib

import pyonmttok
import pytest
import yaml

import tfseq
from tests import support
from tfseq import cli
from tfseq.training import checkpoints, schedule

OPTIONS = {
    "mode": "aggressive",
    "joiner_annotate": True,
    "segment_numbers": True,
    "segment_alphabet_change": True,
}
DATA = {
    "train_features_file": "train.de",
    "train_labels_file": "train.en",
    "source_vocabulary": "vocab.de",
    "target_vocabulary": "vocab.en",
}
QUICKSTART = """
model_dir: run
data:
  train_features_file: data/train.de
  train_labels_file: data/train.en
  eval_features_file: data/dev.de
  eval_labels_file: data/dev.en
  source_vocabulary: data/vocab.de
  target_vocabulary: data/vocab.en
  source_tokenization: tokenization.yml
  target_tokenization: tokenization.yml
train:
  save_checkpoints_steps: 1000
eval:
  external_evaluators: BLEU
infer:
  batch_size: 12
"""


def saved(name="old.yml", data=None, **sections):
    pathlib.Path(name).write_text(yaml.safe_dump({"data": DATA | (data or {}), **sections}))
    return f"--config={name}"


@pytest.mark.slow
def test_the_usual_config_converts_gives_the_same_ids_and_trains(convert, capsys):
    os.makedirs("old/data")
    pathlib.Path("old/run.yml").write_text(QUICKSTART)
    pathlib.Path("old/tokenization.yml").write_text(yaml.safe_dump(OPTIONS))
    reference, expected = pyonmttok.Tokenizer(**OPTIONS), {}
    for seed, (side, language) in enumerate({"source": "de", "target": "en"}.items()):
        lines = [
            f"{line}, A{at}0 (東京x)." for at, line in enumerate(support.sentences(40, seed, 5))
        ]
        lines[3 + seed], lines[9] = "", " "
        tokens = [reference(line) for line in lines]
        common = collections.Counter(sum(tokens, [])).most_common(40)
        vocabulary = ["<blank>", "<s>", "</s>", *(token for token, _ in common)]
        ids = {token: id_ for id_, token in enumerate(vocabulary)}
        end = [2] if side == "target" else []
        expected[side] = [[ids.get(token, len(ids)) for token in line] + end for line in tokens]
        for name, content in {"train": lines, "dev": lines[2:6], "vocab": vocabulary}.items():
            support.write_lines(f"old/data/{name}.{language}", content)

    config, report = convert("--config=old/run.yml", "--model_type=TransformerTiny")
    assert "source: ../old/data/train.de" in pathlib.Path("new/config.yaml").read_text()
    assert (config.training.checkpoint_every, config.model.width) == (1000, 64)
    assert config.batching_for("infer").max_sentences == 12
    assert (config.batching.max_tokens, config.batching.max_tokens_per_device) == (27_648, 3072)
    assert "train.effective_batch_size: 25000" in report
    assert report.split("Not carried over: ")[1].split(" Check:")[0].count("- ") == 3
    assert "Not carried over: - model_dir: 'run'" in report

    rows = support.rows_of(
        tfseq.make_input_fn(config.with_split("eval", config.data.train), "eval")
    )
    for side in ("source", "target"):
        assert rows[f"{side}_ids"].to_list() == expected[side]

    settings = yaml.safe_load(pathlib.Path("new/config.yaml").read_text())
    settings["model"]["layers"] = settings["decoding"]["beam_size"] = 1
    pathlib.Path("new/tiny.yaml").write_text(yaml.safe_dump(settings))
    assert cli.run(["train", "--config=new/tiny.yaml", "--model_dir=model", "--updates=2"]) == 0
    assert "37 kept" in capsys.readouterr().err
    assert checkpoints.complete("model")


@pytest.mark.parametrize(
    ("train", "flags", "batching"),
    [
        (
            {"batch_size": 4096},
            ["--devices=2"],
            {"max_tokens": 32_768, "max_tokens_per_device": 4096},
        ),
        ({"batch_size": 4096, "effective_batch_size": None}, [], {"max_tokens": 4096}),
        ({"batch_size": 32}, ["--noauto_config"], {"max_sentences": 32}),
        (
            {"batch_size": 32},
            ["--noauto_config", "--devices=4"],
            {"max_sentences": 128, "max_sentences_per_device": 32},
        ),
        ({"batch_size": 0, "effective_batch_size": 3000}, [], {"max_tokens": 3072}),
    ],
)
def test_a_batch_per_replica_becomes_an_update_and_a_cap(convert, train, flags, batching):
    config, _ = convert(saved(train=train), *flags)
    assert config.batching.model_dump(exclude_defaults=True) == batching


@pytest.mark.parametrize(
    ("params", "rate"),
    [
        ({}, lambda step: 2 * 512**-0.5 * min(step**-0.5, step * 8000**-1.5)),
        (
            {
                "learning_rate": "1e-3",
                "decay_type": "InvSqrtDecay",
                "decay_params": {"warmup_steps": 40},
            },
            lambda step: 1e-3 * min(step / 40, (40 / step) ** 0.5),
        ),
        (
            {"learning_rate": 1, "decay_params": {"scale": 5, "model_dim": 9, "warmup_steps": 40}},
            lambda step: 5 / 3 * min(step**-0.5, step * 40**-1.5),
        ),
        ({"optimizer": "Adam", "learning_rate": 2e-4, "decay_type": None}, lambda step: 2e-4),
    ],
)
def test_the_learning_rate_follows_the_same_curve(convert, params, rate):
    config, _ = convert(saved(params=params))
    for step in (1, 39, 8000, 100_000):
        found = schedule.learning_rate(config.training, step - 1, 0)
        assert found == pytest.approx(rate(step), rel=1e-5)


def test_defaults_that_are_not_ours_are_carried_or_reported(convert):
    config, report = convert(saved())
    assert (config.training.adam_beta2, config.training.adam_epsilon) == (0.998, 1e-7)
    left = report.split("Not carried over")[1]
    for expected in ("decoding_length: 250", "last_checkpoints: 8", "output layer of its own"):
        assert expected in left

    params, train = {"optimizer_params": {"beta_1": 0.8}}, {"average_last_checkpoints": 20}
    training = convert(saved(params=params, train=train), "--overwrite")[0].training
    assert (training.adam_beta1, training.adam_beta2, training.keep_checkpoints) == (0.8, 0.999, 20)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"early_stopping": {"steps": 4}}, ("loss", 4, 0)),
        ({"early_stopping": {"metric": "bleu", "steps": 2, "min_improvement": 1}}, ("bleu", 2, 1)),
        ({"early_stopping": {"metric": "rouge", "steps": 2}}, (None, None, 0)),
        ({"export_on_best": "perplexity"}, ("loss", None, 0)),
    ],
)
def test_early_stopping_is_carried_over(convert, given, expected):
    files = {"eval_features_file": "dev.de", "eval_labels_file": "dev.en"}
    config, report = convert(saved(data=files, eval=given, train={"single_pass": True}))
    training = config.training
    assert (training.best_metric, training.patience, training.min_improvement) == expected
    assert training.epochs == 1
    assert ("early_stopping" in report.split("Not carried")[1]) == (expected[0] is None)


def test_another_optimizers_rate_is_not_given_to_adam(convert):
    config, report = convert(saved(params={"optimizer": "SGD", "learning_rate": 1.0}))
    assert config.training.learning_rate < 0.01
    assert "params.learning_rate: 1.0" in report.split("Not carried over")[1]


@pytest.mark.parametrize(
    ("tokenization", "expected", "warning"),
    [
        (None, {"type": "whitespace"}, None),
        ({"type": "SpaceTokenizer"}, {"type": "whitespace"}, None),
        (
            {"joiner_annotate": True, "case_markup": False},
            {"type": "opennmt", "mode": "conservative", "joiner_annotate": True},
            None,
        ),
        ({"type": "OpenNMTTokenizer", "params": OPTIONS}, {"type": "opennmt", **OPTIONS}, None),
        ('{"mode": "aggressive"}', {"type": "opennmt", "mode": "aggressive"}, None),
        (
            {"bpe_model_path": "/codes", "bpe_vocab_path": "/n", "bpe_vocab_threshold": 5},
            {"bpe_model_path": "/codes", "vocabulary_path": "/n", "vocabulary_threshold": 5},
            None,
        ),
        (
            {"mode": "space", "bpe_model_path": "/codes", "joiner": "@@", "joiner_annotate": True},
            {"type": "subword_nmt", "codes": "/codes"},
            "as subword-nmt does",
        ),
        ({"mode": "char"}, {"type": "whitespace"}, "mode: 'char' (THE TOKENS"),
        (
            {"type": "CharacterTokenizer"},
            {"type": "whitespace"},
            "'CharacterTokenizer' (THE TOKENS",
        ),
        (
            {"type": "SentencePieceTokenizer", "params": {"model": "/sp"}},
            {"model": "/sp"},
            "THE IDS",
        ),
        ({"sp_model_path": "/sp"}, {"model": "/sp"}, "SOME TOKENS"),
        (
            {
                "mode": "none",
                "sp_model_path": "/sp",
                "vocabulary_path": "/v",
                "vocabulary_threshold": 50,
            },
            {"type": "sentencepiece", "vocabulary": "/v", "vocabulary_threshold": 50},
            "THE IDS",
        ),
    ],
)
def test_tokenization_is_carried_over_or_flagged(convert, tokenization, expected, warning):
    config, report = convert(saved(data={"source_tokenization": tokenization}))
    assert config.features["source"].tokenizer.model_dump().items() >= expected.items()
    assert warning in report if warning else "DIFFER" not in report


@pytest.mark.parametrize(
    ("kind", "in_graph", "options", "expected"),
    [
        ("unigram", True, {"nbest_size": -1}, {"alpha": 1}),
        ("unigram", True, {"nbest_size": -1, "alpha": 0}, {"alpha": 0}),
        ("unigram", True, {"alpha": 0.3}, None),
        ("unigram", False, {"sp_nbest_size": 64}, {"alpha": 0.1, "nbest_size": 64}),
        ("bpe", False, {"sp_nbest_size": 1, "sp_alpha": 0.2}, {"dropout": 0.2}),
    ],
)
def test_sampling_is_carried_over(convert, tmp_path, kind, in_graph, options, expected):
    lines = support.sentences(50)
    model = support.train_sentencepiece(tmp_path / "sp", lines, vocab_size=40, model_type=kind)
    given = {"mode": "none", "sp_model_path": model, **options}
    if in_graph:
        given = {"type": "SentencePieceTokenizer", "params": {"model": model, **options}}
    config, report = convert(saved(data={"source_tokenization": given}))
    assert config.as_written()["features"]["source"].get("sampling") == expected
    assert "alpha" not in report.partition("Not carried")[2]


def test_corpus_weights_are_multiplied_by_sizes(convert):
    support.write_lines("a", ["x"] * 30)
    support.write_lines("b", ["x"] * 5)
    lists = {"train_features_file": ["a", "b"], "train_labels_file": ["a", "b"]}
    config, _ = convert(saved(data=lists | {"train_files_weights": [1, 2]}))
    assert [corpus.weight for corpus in config.data.train.corpora] == [30, 10]
    config, _ = convert(saved(data=lists | {"example_weights": ["a", "b"]}), "--overwrite")
    (corpus,) = config.data.train.corpora
    assert corpus.files["weight"] == (os.path.abspath("a"), os.path.abspath("b"))


def test_later_files_win_and_everything_left_is_listed(convert):
    support.write_lines("vocab.de", ["der", "die", "das"])
    controls = {"source_sequence_controls": {"end": True}, "train_alignments": "a\nb: c"}
    first = saved("a.yml", controls, train={"max_step": 5, "sample_buffer_size": 0})
    config, report = convert(first, saved("b.yml", train={"max_step": 7, "odd\nkey": 1}))
    source = config.features["source"]
    assert (config.training.updates, source.bos, source.eos) == (7, False, True)
    for expected in ("train_alignments", "sample_buffer_size: 0", "odd?key", "does not begin with"):
        assert expected in report
    assert "train.de was not found" in report


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"train": {"batch_size": "many"}}, "train.batch_size: found 'many'"),
        ({"data": {"source_vocabulary": None}}, "source_vocabulary is missing"),
        ({"data": {"source_tokenization": "absent.yml"}}, "Cannot read absent.yml"),
        ({"data": {"source_tokenization": "{broken"}}, "neither a file nor JSON"),
        ({"data": {"source_tokenization": {"mode": "Aggressive"}}}, "Did you mean 'aggressive'"),
        ({"data": {"train_labels_file": ["a", "b"]}}, "equally long"),
        ({"params": {"dropout": 7}}, "model.dropout"),
    ],
)
def test_a_bad_config_gives_a_message_and_writes_nothing(convert, sections, message):
    assert message in convert(saved(**sections))[1]
    assert not os.path.exists("new")


def test_no_file_is_replaced_unasked(convert):
    support.write_lines("mine.yaml", ["mine"])
    assert "--overwrite" in convert(saved(), output="mine.yaml")[1]
    assert support.read_lines("mine.yaml") == ["mine"]
    assert "the config to convert" in convert(saved(), "--overwrite", output="old.yml")[1]
