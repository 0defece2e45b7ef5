import numpy as np
import pytest
import sacrebleu
import sentencepiece
import tensorflow as tf

import tfseq
from tests import support
from tests.training import runs
from tfseq.training.tasks import bleu, make_task


def example_losses(config, mode="train"):
    """By index, as the derivative of each batch's loss by that example's weight; and the count."""
    config = tfseq.load_config(config)
    task, losses, count = make_task(config), {}, 0
    for batch in tfseq.make_input_fn(config, mode, epochs=1)():
        with tf.GradientTape() as tape:
            tape.watch(batch["weight"])
            total, tokens = task.loss(batch, training=True)
        each = tf.convert_to_tensor(tape.gradient(total, batch["weight"]))
        losses.update(zip(batch["index"].numpy().flat, each.numpy().flat, strict=True))
        count += int(tokens)
    return [losses[index] for index in sorted(losses) if index >= 0], count


@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.slow
def test_an_examples_loss_is_the_same_padded_or_packed(settings, bos):
    expected, count = example_losses(settings(batching={"max_sentences": 30}))
    for method in ("packed", "sorted"):
        config = settings(batching={"method": method, "max_sentences": None, "max_tokens": 512})
        config["features"]["source"]["max_length"] = 64
        config["features"]["target"] |= {"bos": bos, "max_length": 64}
        found, found_count = example_losses(config)
        assert len(found) == 60 and found_count == count
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_blank_lines_have_a_finite_loss_whatever_their_batch(settings, tmp_path):
    files = {
        "source": support.write_lines(tmp_path / "a", ["", "ba de ki lo", "mu"]),
        "target": support.write_lines(tmp_path / "b", ["ba de", "ki", ""]),
    }
    together, alone = (
        example_losses(settings(data={"eval": {"files": files}}, batching=batching), "eval")[0]
        for batching in ({}, {"max_sentences": 1})
    )
    assert np.isfinite(together).all()
    np.testing.assert_allclose(together, alone, rtol=1e-5)


def test_a_target_without_eos_or_a_config_without_task_is_refused(settings):
    config = settings()
    with pytest.raises(tfseq.ConfigError, match="Add `task: translation`"):
        make_task(tfseq.load_config(config | {"task": None}))
    config["features"]["target"]["eos"] = False
    with pytest.raises(tfseq.ConfigError, match="Add `eos: true`"):
        make_task(tfseq.load_config(config))


def always_saying(task, id_):
    vocab_size = task.encoders["target"].tokenizer.vocab_size
    task.model.step = lambda source, past, ids, position: (
        tf.one_hot(tf.fill([tf.size(ids)], id_), vocab_size, 0.0, -20.0),
        past,
    )
    return task


def test_a_line_never_holds_a_newline_and_needs_no_bos(corpus, tmp_path):
    model = support.train_sentencepiece(
        tmp_path / "sp", support.sentences(300), vocab_size=330, byte_fallback=True, bos_id=-1
    )
    task = make_task(tfseq.load_config(runs.settings(model, corpus)))
    reference = sentencepiece.SentencePieceProcessor(model)
    translate = always_saying(task, reference.piece_to_id("<0x0A>")).serving_function()
    limit = 2 * len(reference.encode("ba ☃")) + 10
    assert translate(["ba ☃", ""])["translation"].numpy().tolist() == [b" " * limit, b""]


def test_a_blank_line_stays_blank_after_a_tag(settings, tmp_path):
    path = support.write_lines(tmp_path / "a", ["ba", ""])
    config = settings(data={"infer": {"files": {"source": path}, "constants": {"to": "de ki"}}})
    config["data"]["train"] = config["data"]["train"] | {"constants": {"to": "mu"}}
    config["features"]["source"]["template"] = "{to} {source}"
    task = always_saying(make_task(tfseq.load_config(config)), 9)
    lines = list(task.predict(tfseq.make_input_fn(config, "infer")))
    served = task.serving_function()(["ba", ""])["translation"]
    assert [*map(bool, [*lines, *served.numpy()])] == [True, False] * 2


def test_the_tag_of_a_split_is_for_other_data_whatever_its_sets_have(settings, corpus):
    for tags in (["ba"], ["ba", "de"]):
        sets = [corpus | {"name": each, "constants": {"to": each}} for each in tags]
        data = {"train": sets, "eval": {"corpora": sets, "constants": {"to": "de"}}}
        config = settings(data=data)
        config["features"]["source"]["template"] = "{to} {source}"
        assert tfseq.load_config(config).split_for_other_data("eval").constants == {"to": "de"}


@pytest.mark.parametrize("undo", [None, "@@"])
def test_pieces_are_scored_as_words(settings, tmp_path, undo):
    vocabulary = support.write_lines(tmp_path / "v", ["<blank>", "<s>", "</s>", "ba@@"])
    target = {"tokenizer": {"type": "whitespace", "vocabulary": vocabulary, "undo": undo}}
    text = support.write_lines(tmp_path / "text", ["ba@@ ba ba@@ ba@@ ba ba ba@@ ba"])
    data = {"eval": {"files": {"source": text, "target": text}}}
    config = tfseq.load_config(settings(features={"target": target | {"eos": True}}, data=data))
    task = make_task(config)
    found = "baba bababa ba ba" if undo else "ba@@ ba ba@@ ba@@ ba ba ba"
    task.predict = lambda input_fn: iter([found])
    expected = sacrebleu.corpus_bleu(["baba bababa ba ba"], [["baba bababa ba baba"]]).score
    assert task.evaluate(tfseq.make_input_fn(config, "eval"))["bleu"] == expected


@pytest.mark.parametrize(
    ("reference", "own", "splitter"),
    [
        ("今天天气很好，我们去 NASA 的公园散步。", None, "zh"),
        ("今日はとてもいい天気なので、公園へ行きます。", None, "char"),
        ("วันนี้อากาศดีมาก เราไปเดินเล่นกัน", None, "char"),
        ("The sign at the gate says 出口, which means exit.", None, "13a"),
        ("今天天气很好，我们去公园散步。", "intl", "intl"),
    ],
)
def test_bleu_splits_words_as_the_references_need(settings, tmp_path, reference, own, splitter):
    text = support.write_lines(tmp_path / "text", [reference])
    corpus = {"files": {"source": text, "target": text}, "bleu_tokenize": own}
    config, found = tfseq.load_config(settings(data={"eval": corpus})), reference[2:]
    input_fn = tfseq.make_input_fn(config, "eval")
    scores = bleu.scores([found], [[reference]], bleu.word_splitter(input_fn, [[reference]]))
    assert scores["bleu"] == sacrebleu.corpus_bleu([found], [[reference]], tokenize=splitter).score
    assert f"tok:{splitter}" in scores["bleu_signature"]


def test_a_feature_that_the_model_ignores_draws_a_warning(settings, caplog):
    features = {"weight": {"type": "number"}, "domain": {"type": "label", "names": ["a", "b"]}}
    make_task(tfseq.load_config(settings(features=features) | {"data": {}}))
    assert "does not read the feature domain." in caplog.text


def test_several_references_are_scored_as_sacrebleu_scores_them(settings, corpus, tmp_path):
    first = support.read_lines(corpus["files"]["target"])
    second = [line if at % 3 else "" for at, line in enumerate(support.sentences(60, 1, 5))]
    lines = [f"{other or line} ba" for line, other in zip(first, second, strict=True)]
    extra = {"extra_references": support.write_lines(tmp_path / "second", second)}
    input_fn = tfseq.make_input_fn(settings(data={"eval": [corpus, corpus | extra]}), "eval")
    scores = bleu.scores(lines * 2, bleu.references(input_fn), "13a")
    streams = [first * 2, [None] * 60 + [line or None for line in second]]
    assert scores["bleu"] == sacrebleu.corpus_bleu(lines * 2, streams).score > 20
    assert scores["chrf"] == sacrebleu.corpus_chrf(lines * 2, streams).score
    assert scores["bleu_signature"].startswith("nrefs:var|case:mixed|eff:no|tok:13a")

    support.write_lines(tmp_path / "second", second[1:])
    with pytest.raises(tfseq.DataError, match="has 59 lines, but its corpus has 60"):
        bleu.references(input_fn)
    with pytest.raises(tfseq.ConfigError, match="extra_references are for data.eval"):
        tfseq.load_config(settings(data={"train": corpus | extra}))


@pytest.mark.slow
def test_a_tag_on_the_target_is_given_to_the_decoder_and_chooses_what_it_writes(tmp_path):
    words = support.write_lines(tmp_path / "v", ["<blank>", "<s>", "</s>", *"axy", "<2x>", "<2y>"])
    text = {"tokenizer": {"type": "whitespace", "vocabulary": words}}
    target = text | {"template": "<2{to}> {target}", "train_on": "target", "eos": True}
    corpora = [
        {"records": [{"source": "a", "target": " ".join(to * 4)}] * 8, "constants": {"to": to}}
        for to in "xy"
    ]
    config = runs.settings(None, corpora, training={"updates": 40, "checkpoint_every": 40})
    config["features"] = {"source": text, "target": target}
    tfseq.Trainer(config, tmp_path / "model").run()
    task = tfseq.load_trained(tmp_path / "model")
    served = task.serving_function()(["a", "a"], ["y", "x"])["translation"]
    assert served.numpy().tolist() == [b"y y y y", b"x x x x"]
    scored = tfseq.make_input_fn(config | {"data": {"eval": corpora}}, "eval")
    assert task.evaluate(scored)["bleu"] == pytest.approx(100)

    del target["train_on"]
    with pytest.raises(tfseq.ConfigError, match="name that column as its `train_on`"):
        make_task(tfseq.load_config(config))
