import collections

import huggingface_hub
import numpy as np
import pytest
import sentencepiece
import tensorflow as tf

import tfseq
from tests import questions, support
from tests.tokenizers.huggingface import families
from tfseq.rows.questions.examples import question_columns

RECORDS = [
    *questions.synthetic(120),
    questions.record("bom", "ba?", "\ufeffba ke di", "ke"),
    questions.record("spaces", "ba?", "ba  ke di  lo", "  ke di "),
    questions.record("inside", "ba?", "bake dilo", "e di"),
    questions.record("too long", "ba?", "ba " * 60, (3, 150)),
    questions.record("no token", "ba?", "ba \0 ke", "\0"),
    questions.record("no question", "", "ba ke", "ke"),
    questions.record("no context", "ba?", ""),
]


def batches(config, mode="eval", context=None, **options):
    return support.as_numpy(tfseq.make_input_fn(config, mode, epochs=1, **options)(context))


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    vocabulary = support.write_lines(tmp_path_factory.mktemp("v") / "v.txt", questions.TOKENS)
    return questions.reference_windows(RECORDS, vocabulary, 32, 6, question_length=8)


def trained_on(windows):
    return {key: value for key, value in windows.items() if key[0] < len(RECORDS) - 2}


def test_flat_windows_are_those_of_tokenizers(tmp_path, expected):
    input_fn = tfseq.make_input_fn(questions.config(tmp_path, RECORDS), "eval")
    found = support.as_numpy(input_fn())
    assert questions.windows_of(found) == expected
    for batch in found:
        padding = batch["attention_mask"] == 0
        assert (batch["input_ids"][padding] == questions.PAD).all()
        assert (batch["offsets"][padding] == -1).all()
        assert batch["input_ids"].size <= 512
        assert batch["update_windows"] == len(batch["index"])
        assert batch["input_update_tokens"] == batch["attention_mask"].sum()
    results = ((batch, (batch["index"], batch["window"])) for batch in found)
    assert list(tfseq.restore_order(results)) == sorted(expected)

    labelled = {index for (index, _), each in expected.items() if each["start_positions"]}
    answerable = sum(bool(each["answers"]["text"]) for each in RECORDS)
    tokenizer = input_fn.encoders["question"].tokenizer
    lengths = tokenizer.encode([each["question"] for each in RECORDS]).row_lengths().numpy()
    stats = input_fn.stats()
    assert stats["answer_fits_no_window"] == answerable - len(labelled) > 2
    assert stats["cut"] == (lengths > 8).sum() > 0
    assert stats["kept"] == len(RECORDS)


def test_stacked_windows_are_padded_in_every_axis_within_the_budget(tmp_path, expected):
    config = questions.config(tmp_path, RECORDS, windows={"layout": "stacked"}, max_tokens=400)
    found = batches(config, "train")
    assert questions.windows_of(found) == trained_on(expected)
    for batch in found:
        rows, windows, length = batch["input_ids"].shape
        assert rows * windows * length <= 400
        assert batch["offsets"].shape == (rows, windows, length, 2)
        assert batch["index"].shape == batch["weight"].shape == (rows,)
        assert (batch["window_mask"] == batch["attention_mask"].any(axis=2)).all()
        assert batch["update_windows"] == batch["window_mask"].sum()
        assert (batch["offsets"][~batch["window_mask"]] == -1).all()
    assert not all(batch["window_mask"].all() for batch in found)


@pytest.mark.parametrize("key", ["max_tokens", "max_tokens_per_device"])
def test_a_stacked_example_over_budget_is_named_before_the_first_batch(tmp_path, key):
    records = [RECORDS[-3], questions.record("huge", "ba?", "ba " * 100)]
    batching = {"max_tokens": 999, key: 128}
    config = questions.config(tmp_path, records, windows={"layout": "stacked"}, **batching)
    with pytest.raises(tfseq.ConfigError, match=f"jsonl:2: question 'huge'.* 160 .*{key} .*flat"):
        tfseq.make_input_fn(config)


def test_updates_survive_devices_and_restarts(tmp_path):
    def updates(batches):
        held = collections.defaultdict(set)
        for batch in batches:
            key = (*batch["position"].tolist(), int(batch["update_windows"]))
            held[key] |= questions.windows_of([batch]).keys()
        return list(held.items())

    settings = {"max_tokens": 600, "pool_size": 50}
    whole = updates(batches(questions.config(tmp_path, RECORDS, **settings), "train"))
    capped = questions.config(tmp_path, RECORDS, **settings, max_sentences_per_device=2)
    context = tf.distribute.InputContext(num_replicas_in_sync=3)
    assert updates(batches(capped, "train", context, start=whole[4][0][:5])) == whole[5:]
    assert all(key[-1] == len(windows) for key, windows in whole)


def test_fixed_shapes_and_a_curriculum_apply_to_flat_windows(tmp_path, expected):
    config = questions.config(tmp_path, RECORDS, max_tokens=512, fixed_shapes=2, order="ascending")
    found = batches(config, "train")
    assert found[0]["input_ids"].shape[1] < found[-1]["input_ids"].shape[1]
    assert len({batch["offsets"].shape for batch in found}) == 2
    assert questions.windows_of(found) == trained_on(expected)


def test_sentencepiece_without_bos_opens_with_eos(tmp_path):
    lines = support.sentences(300)
    model = support.train_sentencepiece(tmp_path / "sp", lines, vocab_size=60, bos_id=-1)
    reference, records = sentencepiece.SentencePieceProcessor(model), RECORDS[:122]
    config = questions.config(tmp_path, records, {"type": "sentencepiece", "model": model})
    encode = tfseq.load_tokenizer(config["features"]["context"]["tokenizer"]).encode
    contexts = encode([each["context"] for each in records]).to_list()
    rebuilt, labelled, eos = collections.defaultdict(list), 0, reference.eos_id()
    for (index, number), window in sorted(questions.windows_of(batches(config)).items()):
        ids, offsets, each = window["input_ids"], window["offsets"], records[index]
        middle = ids.index(eos, 1)
        assert ids[0] == ids[-1] == eos
        rebuilt[index] += ids[middle + 1 + 6 * bool(number) : -1]
        if window["start_positions"]:
            run = questions.answer_tokens(each, offsets)
            assert (window["start_positions"], window["end_positions"]) == (run[0], run[-1])
            found = each["context"][offsets[run[0]][0] : offsets[run[-1]][1]]
            assert found == each["answers"]["text"][0].strip()
            labelled += 1
    assert list(rebuilt.values()) == contexts
    assert labelled > 50


def as_dataset(records):
    text, number = tf.TensorSpec([], tf.string), tf.TensorSpec([None], tf.int64)
    answers = {"text": tf.TensorSpec([None], tf.string), "answer_start": number}
    spec = {"id": text, "question": text, "context": text, "answers": answers}
    return tf.data.Dataset.from_generator(lambda: iter(records), output_signature=spec)


def test_a_users_dataset_gives_the_same_windows(tmp_path, expected):
    config = questions.config(tmp_path, [], max_tokens=512, pool_size=50)
    del config["data"]
    found = support.as_numpy(tfseq.batches(as_dataset(RECORDS), config))
    assert questions.windows_of(found) == trained_on(expected)


@pytest.mark.parametrize("start", [1, 99])
def test_a_misplaced_answer_in_a_users_dataset_is_named(tmp_path, start):
    wrong = {**RECORDS[-3], "id": "q-wrong", "answers": {"text": ["ke"], "answer_start": [start]}}
    config = tfseq.load_config(questions.config(tmp_path, []))
    with pytest.raises(tf.errors.InvalidArgumentError, match="q-wrong"):
        question_columns(next(iter(as_dataset([wrong]))), config.features, "train")


def test_evaluation_keeps_a_misplaced_answer_out_of_the_loss_alone(tmp_path):
    records = [questions.record(f"q{n}", "ba?", "ba ke ko", "ke", "ko") for n in range(5)]
    for record, starts in zip(records[1:], ([0, 6], [3, 99], [-1, 6]), strict=False):
        record["answers"]["answer_start"] = starts
    config = questions.config(tmp_path, records)
    input_fn = tfseq.make_input_fn(config, "eval")
    assert input_fn.split.sample_counts["answer_misplaced"] == 3
    assert list(input_fn.values("answers")) == [["ke", "ko"]] * 5
    for dataset in (input_fn(), tfseq.batches(as_dataset(records), config, "eval")):
        (batch,) = support.as_numpy(dataset)
        order = batch["index"].argsort()
        assert batch["weight"][order].tolist() == [1, 0, 0, 0, 1]
        assert batch["start_positions"][order].tolist() == [5, 0, 0, 0, 5]


def test_training_on_a_users_dataset_needs_answers(tmp_path):
    dataset = tf.data.Dataset.from_tensors({"question": "ba?", "context": "ba ke"})
    with pytest.raises(tfseq.DataError, match="no key 'answers'"):
        tfseq.batches(dataset, questions.config(tmp_path, []))


@pytest.mark.parametrize("family", ["roberta", "xlmr", "t5"])
@pytest.mark.slow
def test_a_pretrained_tokenizer_gives_its_own_pair_layout(tmp_path, family):
    tokenizer = families.saved(families.FAMILIES[family](), tmp_path)
    records = RECORDS[:-3]
    found = questions.windows_of(batches(questions.config(tmp_path, records, tokenizer)))
    assert found == questions.reference_windows(records, tokenizer["model"], 32, 6, 8)


def test_a_window_must_advance_with_the_models_own_marks(tmp_path):
    tokenizer = families.saved(families.FAMILIES["roberta"](), tmp_path)
    config = questions.config(tmp_path, RECORDS, tokenizer, windows={"overlap": 20})
    with pytest.raises(tfseq.ConfigError, match="8 tokens and 4 marks"):
        tfseq.make_input_fn(config, "eval")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"])
def test_real_windows_of_pretrained_tokenizers_are_those_of_tokenizers(tmp_path, corpora, model):
    """On a sample. benchmarks/pretrained_ids.py checks all questions."""
    try:
        path = huggingface_hub.hf_hub_download(model, "tokenizer.json")
    except Exception as error:
        pytest.skip(f"cannot download {model}: {error}")
    paths = sorted(corpora.glob("*quad*/*.json"))
    records = [each for path in paths for each in questions.from_squad(path)[::30]]
    tokenizer, windows = {"type": "huggingface", "model": path}, {"length": 192, "overlap": 64}
    config = questions.config(tmp_path, records, tokenizer, windows=windows, max_tokens=8192)
    del config["features"]["question"]["max_length"]
    found = questions.windows_of(batches(config))
    assert found == questions.reference_windows(records, path, 192, 64, question_length=64)


@pytest.mark.slow
def test_real_windows_are_those_of_tokenizers(tmp_path, corpora):
    """On a tenth of the questions. benchmarks/squad_windows.py checks them all."""
    try:
        model = "google-bert/bert-base-multilingual-cased"
        vocabulary = huggingface_hub.hf_hub_download(model, "vocab.txt")
    except Exception as error:
        pytest.skip(f"cannot download {model}: {error}")
    paths = sorted(corpora.glob("*quad*/*.json"))
    records = [each for path in paths for each in questions.from_squad(path)[::10]]
    tokenizer = {"type": "wordpiece", "vocabulary": vocabulary}
    windows = {"length": 192, "overlap": 64}
    config = questions.config(tmp_path, records, tokenizer, windows=windows, max_tokens=8192)
    del config["features"]["question"]["max_length"]
    found = questions.windows_of(batches(config))
    assert len(found) > len(records) > 900
    assert found == questions.reference_windows(records, vocabulary, 192, 64, question_length=64)
    for (index, _), window in found.items():
        start, end = window["start_positions"], window["end_positions"]
        if start:
            (text, *_), (first, *_) = records[index]["answers"].values()
            run = np.array(window["offsets"][start : end + 1])
            # It covers the answer, and would not without its first token or its last.
            assert run[0, 0] <= first < min(run[1:, 0], default=np.inf)
            assert run[-1, 1] >= first + len(text) > max(run[:-1, 1], default=0)
