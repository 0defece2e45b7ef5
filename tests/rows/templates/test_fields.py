"""Templates of several fields: pairs, prompts and constants."""

import itertools
import json
import random

import numpy as np
import pytest
import tensorflow as tf
import tokenizers

import tfseq
from tests import support
from tests.rows.templates.conftest import PIECES
from tests.rows.templates.reference import expected, rows_of, sampled
from tests.tokenizers.huggingface import families

KEYS = "input_ids", "input_type_ids", "input_loss_mask"
PAIR = "[CLS]{first}[SEP]{second}[SEP]"
PROMPT = {"template": "q: {question} a: {answer}", "eos": True, "train_on": "answer"}


def ids(text):
    return [PIECES.index(piece) for piece in text.split()]


def test_pairs_equal_longest_first(configure):
    sizes = itertools.product(range(11), repeat=2)
    pairs = [(" ".join("abc"[i % 3] for i in range(m)), "u " * n) for m, n in sizes]
    records = [{"first": first, "second": second} for first, second in pairs]
    config = configure(records, template=PAIR, max_length=12, overflow="truncate")
    reference = tokenizers.BertWordPieceTokenizer(dict(zip(PIECES, itertools.count())))
    reference.enable_truncation(12, strategy="longest_first")
    rows, counts = sampled(config, "eval", *KEYS[:2])
    assert list(rows.values()) == [(e.ids, e.type_ids) for e in reference.encode_batch(pairs)]
    assert counts["cut"] == sum(len((a + " " + b).split()) > 9 for a, b in pairs)


def test_any_number_of_fields_loses_tokens_from_the_longest(configure):
    rng = random.Random(0)
    sizes = [[rng.randrange(9) for _ in "abcq"] for _ in range(200)]
    records = [{name: f"{name} " * n for name, n in zip("abcq", row, strict=True)} for row in sizes]
    config = configure(records, template="{a} : {b} : {c} {q}", eos=True, max_length=16)
    rows, _ = sampled(config, "eval", *KEYS[:2])
    for (found, types), whole in zip(rows.values(), sizes, strict=True):
        kept = list(whole)
        while sum(kept) > 13:
            kept[min(range(4), key=lambda at: (-kept[at], whole[at], at))] -= 1
        a, b, c, q = kept
        assert found == ids(f"{'a ' * a}: {'b ' * b}: {'c ' * c}{'q ' * q}[SEP]")
        assert types == [0] * (a + 1) + [1] * (b + 1) + [2] * c + [3] * (q + 1)


@pytest.mark.parametrize("family", ["llama3", "llama2"])
def test_a_prompt_is_tokenized_whole(family, configure, tmp_path):
    reference = families.FAMILIES[family]()
    texts = [*support.sentences(60, longest=4), "12 ba", " ko", "ä\n", "", "é😀"]
    pairs = list(zip(texts, random.Random(0).sample(texts, len(texts)), strict=True))
    config = configure(
        [{"q": q, "a": a} for q, a in pairs],
        tokenizer=families.saved(reference, tmp_path),
        template="<s>Ba {{ko}}: {q}\nDa: {a}</s></s>{q}",
        train_on="a",
    )
    rows, _ = sampled(config, "eval", *KEYS)
    for row, (q, a) in zip(rows.values(), pairs, strict=True):
        parts = ["<s>Ba {ko}: ", (q, False), "\nDa: ", (a, True), "</s></s>", (q, False)]
        assert row == expected(reference, parts), (q, a)


def test_a_column_never_yields_a_special_token(configure):
    rows, _ = sampled(
        configure([{"first": "[SEP]", "second": "a"}], template=PAIR), "eval", KEYS[0]
    )
    assert rows == {0: (ids("[CLS] [ [UNK] ] [SEP] a [SEP]"),)}


def test_training_ends_only_a_whole_answer_and_drops_what_has_nothing_to_train_on(configure):
    pairs = [("a", "b c"), ("a", " "), ("", ""), ("a " * 9, "b " * 9)]
    records = [{"question": question, "answer": answer} for question, answer in pairs]
    config = configure(records, **PROMPT, max_length=9, overflow="truncate")
    rows, counts = sampled(config, "train", "input_ids", "input_loss_mask")
    assert rows == {
        0: (ids("q : a a : b c [SEP]"), [0] * 5 + [1] * 3),
        3: (ids("q : a a a : b b b"), [0] * 6 + [1] * 3),
    }
    assert (counts["dropped"], counts["cut"]) == ({"empty": 1, "nothing_to_train_on": 1}, 1)


def test_inference_ends_before_the_answer_and_may_pad_on_the_left(configure):
    config = configure([{"question": "a"}, {"question": "b c"}], **PROMPT, infer_padding="left")
    config["data"]["infer"]["batching"] = {"method": "sorted"}
    (batch,) = support.as_numpy(tfseq.make_input_fn(config, "infer")())
    assert batch["input_ids"].tolist() == [ids("[PAD] q : a a :"), ids("q : b c a :")]
    assert batch["input_padding_mask"].tolist() == [[False] + [True] * 5, [True] * 6]


def test_split_pieces_keep_their_masks(configure):
    records = [{"question": "a", "answer": "b c"}]
    feature = {"template": "{question} {answer}[MASK]", "max_length": 3, "overflow": "split"}
    input_fn = tfseq.make_input_fn(configure(records, **feature, train_on="answer"))
    assert support.rows_of(input_fn)["input_loss_mask"].to_list() == [[0, 1], [1, 1]]


@pytest.mark.slow
def test_an_update_s_masked_loss_is_the_same_on_any_devices_packed_or_not(configure):
    rng = random.Random(1)
    texts = [" ".join(rng.choices("abc", k=rng.randint(1, 6))) for _ in range(48)]
    records = [{"question": q, "answer": a} for q, a in zip(texts[::2], texts[1::2], strict=True)]
    config = configure(records, **PROMPT, max_length=32)
    losses = np.random.default_rng(0).random(len(PIECES))
    trained = [id_ for answer in texts[1::2] for id_ in ids(f"{answer} [SEP]")]

    for method, replicas in itertools.product(("sorted", "packed"), (1, 4)):
        caps = {"max_tokens_per_device": 64} if replicas > 1 else {}
        config["batching"] = {"method": method, "max_tokens": 1024, **caps}
        context = tf.distribute.InputContext(1, 0, replicas)
        batches = support.as_numpy(tfseq.make_input_fn(config, epochs=1)(context))
        assert len(batches) > 4 or replicas == 1
        assert {(b["input_update_loss_tokens"], b["update_examples"]) for b in batches} == {
            (len(trained), len(records))
        }
        shares = [
            (losses[b["input_ids"]] * b["input_loss_mask"]).sum() / b["input_update_loss_tokens"]
            for b in batches
        ]
        assert sum(shares) == pytest.approx(losses[trained].mean())


@pytest.mark.slow
def test_mixed_corpora_have_their_own_constants_and_resume(configure, tmp_path):
    config = configure([{"text": "a"}] * 9, template="[{tag}]{mark} {text}")
    other = support.write_lines(tmp_path / "b.txt", ["b"] * 3)
    corpora = [
        {**config["data"]["train"], "constants": {"tag": "CLS"}, "weight": 1},
        {"files": {"text": other}, "constants": {"tag": "MASK", "mark": "z"}, "weight": 1},
    ]
    config["data"] = {"train": {"corpora": corpora, "constants": {"mark": ":"}}}
    config["batching"] = {"max_sentences": 4}
    batches = support.as_numpy(tfseq.make_input_fn(config, epochs=1)())
    for index, (row,) in rows_of(batches, "input_ids").items():
        assert row == ids("[CLS] : a" if index < 9 else "[MASK] z b")

    start = batches[0]["position"]
    resumed = support.as_numpy(tfseq.make_input_fn(config, epochs=1, start=start)())
    assert support.same_batches(resumed, batches[1:])
    corpora[0]["constants"]["tag"] = "SEP"
    with pytest.raises(tfseq.CheckpointError):
        tfseq.make_input_fn(config, start=start)


def test_a_dataset_chooses_among_the_constants(configure):
    config = configure([], template="{tag} {text}")
    for split, tag in zip(config["data"].values(), ("[CLS]", "[MASK]", "[CLS]"), strict=True):
        split["constants"] = {"tag": tag}
    examples = tf.data.Dataset.from_tensor_slices({"tag": ["[MASK]", "[CLS]"], "text": ["a", "b"]})
    rows = rows_of(support.as_numpy(tfseq.batches(examples, config)), "input_ids")
    assert rows == {0: (ids("[MASK] a"),), 1: (ids("[CLS] b"),)}


def test_transforms_see_the_fields_and_then_the_row(configure):
    def exchange(examples, random):
        return {"question": examples["answer"], "answer": examples["question"]}

    def marked(examples, random):
        return {"input_is_a": examples["input"] == PIECES.index("a")}

    pairs = [("a", "b c"), ("c", "c"), ("a " * 9, "b")]
    records = [{"question": question, "answer": answer} for question, answer in pairs]
    config = configure(records, **PROMPT, max_length=9, overflow="truncate")
    config["data"]["train"]["transforms"] = ["copies", exchange, {"type": marked, "stage": "ids"}]
    rows, counts = sampled(config, "train", "input_ids", "input_is_a")
    assert [row for row, _ in rows.values()] == [
        ids("q : b c a : a [SEP]"),
        ids("q : b a : a a a a"),
    ]
    assert all(flags == [id_ == ids("a")[0] for id_ in row] for row, flags in rows.values())
    assert counts["dropped"] == {"copies": 1}


def test_a_word_list_is_built_with_the_template_s_text(configure, tmp_path):
    from tfseq.pipeline.vocabularies import build_vocabularies

    tokenizer = {"type": "whitespace", "vocabulary": str(tmp_path / "words.txt")}
    config = configure([{"text": "ba ba ba"}], tokenizer=tokenizer, template="{tag} to: {text}")
    config["data"] = {"train": {**config["data"]["train"], "constants": {"tag": "<2de>"}}}
    build_vocabularies(config)
    words = support.read_lines(tmp_path / "words.txt")
    ((row,),) = sampled(config, "train", "input_ids")[0].values()
    assert [words[id_] for id_ in row] == ["<2de>", "to:", "ba", "ba", "ba"]

    support.write_lines(config["data"]["train"]["path"], ['{"text": "</s>"}'])
    assert sampled(config, "train", "input_ids")[0][0][0][-1] == len(words)

    config["features"]["input"]["template"] = "{tag} {text}."
    with pytest.raises(tfseq.ConfigError, match="touches other text.*no offsets"):
        tfseq.make_input_fn(config)


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ({"template": "{frist}"}, "a.jsonl:1: frist: the record has no key 'frist'.*first"),
        ({"template": "[CSL]{first}"}, r"'\[CSL\]', which is no special.*mean '\[CLS\]'"),
        ({"template": "{first}<|end|>"}, r"'<\|end\|>', which is no special"),
        ({"template": PAIR, "max_length": 3}, "may hold 3 ids, but its template takes 3"),
        ({"template": "a {first"}, "a lone {"),
        ({"template": "chatlm"}, "Did you mean 'chatml'"),
        ({"template": {"first": None}}, "put it in quotes"),
        ({"template": "{index}"}, "the name 'index' has another use"),
        ({"template": PAIR, "train_on": "secnd"}, "train_on.*Did you mean 'second'"),
        ({"template": PAIR, "system": "a"}, "needs a chat's template"),
        ({"train_on": "first"}, "train_on applies only with a `template`"),
    ],
)
def test_config_errors(configure, feature, message):
    with pytest.raises(tfseq.ConfigError, match=message):
        tfseq.make_input_fn(configure([{"first": "a", "second": "b"}], **feature))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"data.train.columns": {"first": "a"}}, "data.train has no second"),
        ({"data.train.constants": {"frist": "a"}}, "in no template. Did you mean 'first'"),
        ({"data.train.constants": {"first": "a"}}, "data.eval lacks the constant 'first'"),
        ({"features.second": {"type": "label"}}, "the name 'second' has another use"),
    ],
)
def test_errors_that_span_sections(configure, overrides, message):
    with pytest.raises(tfseq.ConfigError, match=message):
        tfseq.load_config(configure([], template=PAIR), overrides)


def test_what_only_looks_special_can_be_declared_text(configure):
    config = configure([{"first": "a"}], template="[sep] {first}", not_special="[sep]")
    assert sampled(config, "eval", "input_ids")[0] == {0: (ids("[ sep ] a"),)}


def test_a_config_with_constants_survives_being_written(configure):
    config = configure([], template="{tag} {text}")
    config["data"] = {
        "train": [{**config["data"]["train"], "constants": {"tag": "a"}}],
        "infer": {"constants": {"tag": "b"}},
    }
    loaded = tfseq.load_config(config)
    assert tfseq.load_config(json.loads(json.dumps(loaded.as_written()))) == loaded
    assert loaded.split_for_other_data("infer").constants == {"tag": "b"}


def test_one_text_under_two_tags_is_no_duplicate(configure):
    config = configure([{"text": "a"}] * 2, template="{tag} {text}")
    corpora = [config["data"]["train"] | {"constants": {"tag": tag}} for tag in "bc"]
    config["data"] = {"train": {"corpora": corpora, "transforms": ["duplicates"]}}
    assert sampled(config, "train", "input_ids")[0] == {0: (ids("b a"),), 2: (ids("c a"),)}


def test_a_constant_that_the_vocabulary_lacks_is_refused(configure):
    config = configure([{"text": "a"}], template="{tag} {text}")
    config["data"] = {"train": config["data"]["train"] | {"constants": {"tag": ">>deu<<"}}}
    with pytest.raises(tfseq.ConfigError, match="constant '>>deu<<', which its tokenizer does not"):
        tfseq.make_input_fn(config)
