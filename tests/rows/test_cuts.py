"""No text ends where its author did not end it."""

import json
import random

import pytest

import tfseq
from tests import support

WORDS = ["<blank>", "<s>", "</s>", *"abcdefghijklmnopqrstuvwxyz", "S:", "U:", "A:"]
TURNS = {role: f"{role[0].upper()}: {{content}} </s>" for role in ("system", "user", "assistant")}


@pytest.fixture
def read(tmp_path):
    """Each row's text by feature, in the order of the file. Trained words are in capitals."""
    vocabulary = support.write_lines(tmp_path / "words.txt", WORDS)
    tokenizer = {"type": "whitespace", "vocabulary": vocabulary}

    def read(records, mode="train", others=None, **features):
        path = support.write_lines(tmp_path / "a.jsonl", map(json.dumps, records))
        texts = {name: {"tokenizer": tokenizer, **each} for name, each in features.items()}
        config = {"features": texts, "data": {mode: {"path": path}}}
        fields = support.rows_of(tfseq.make_input_fn(tfseq.load_config(config, others), mode))
        found = {name: spelt(fields, name) for name in features}
        return found if len(found) > 1 else found[next(iter(features))]

    return read


def spelt(fields, name):
    rows = fields[f"{name}_ids"].to_list()
    masks = fields.get(f"{name}_loss_mask", fields[f"{name}_ids"] * 0).to_list()
    return [
        " ".join(WORDS[id_].upper() if on else WORDS[id_] for id_, on in zip(*pair, strict=True))
        for pair in zip(rows, masks, strict=True)
    ]


def chat(*turns):
    roles = {"S": "system", "U": "user", "A": "assistant"}
    return [{"role": roles[turn[0]], "content": turn[3:]} for turn in turns]


def test_a_split_text_ends_once_and_never_in_a_row_of_its_own(read):
    records = [{"text": " ".join(WORDS[3 : 3 + count])} for count in (10, 9, 4, 5)]
    assert read(records, text={"eos": True, "overflow": "split", "max_length": 5}) == [
        *("a b c d e", "f g h i", "j </s>"),
        *("a b c d e", "f g h i </s>"),
        "a b c d </s>",
        *("a b c d", "e </s>"),
    ]


def test_what_a_model_writes_has_no_end_after_a_cut_but_an_input_has(read):
    short = {"bos": True, "eos": True, "max_length": 4}
    records = [{"source": text, "target": text} for text in ("a b", "a b c d")]
    assert read(records, "eval", source=short, target=short) == {
        "source": ["<s> a b </s>", "<s> a b </s>"],
        "target": ["<s> a b </s>", "<s> a b c"],
    }
    chosen = {
        "source": {**short, "eos_after_cut": False},
        "target": {**short, "eos_after_cut": True},
    }
    assert read(records[1:], "eval", **chosen) == {
        "source": ["<s> a b c"],
        "target": ["<s> a b </s>"],
    }


@pytest.mark.parametrize(
    ("others", "row"),
    [
        ({}, "a b c"),
        ({"features.weight": {"type": "number"}}, "a b c"),
        ({"features.label": {"type": "label"}}, "a b </s>"),
    ],
)
def test_a_lone_text_is_one_that_the_model_writes(read, others, row):
    records = [{"text": "a b c d", "label": 0, "weight": 1}]
    assert read(records, "eval", others, text={"eos": True, "max_length": 3}) == [row]


def test_only_the_last_window_of_a_lone_text_ends(read):
    windows = {"windows": {"length": 4, "overlap": 1}}
    rows = read([{"text": "a b c d e f"}], "train", windows, text={"eos": True})
    assert rows == ["a b c", "c d e", "e f </s>"]


@pytest.mark.parametrize(
    "feature", [{"template": "{q} {a}", "eos": True}, {"template": "{q} {a} </s>"}]
)
def test_an_answer_ends_only_if_it_is_whole(read, feature):
    feature = {**feature, "train_on": "a", "max_length": 5}
    pairs = [("a b c d e f", "x"), ("a", "v w x y z"), ("a b c d e f", "v w x y z")]
    records = [{"q": q, "a": a} for q, a in pairs]
    assert read(records, text={**feature, "overflow": "truncate"}) == [
        "a b c X </S>",
        "a V W X Y",
        "a b V W X",
    ]
    assert read(records, text={**feature, "overflow": "split"}) == [
        "f X </S>",
        *("a V W X Y", "Z </S>"),
        *("f V W X Y", "Z </S>"),
    ]


def test_an_end_that_is_asked_for_after_a_cut_is_not_trained_on(read):
    feature = {"template": "{q} {a}", "train_on": "a", "eos": True, "eos_after_cut": True}
    records = [{"q": "a", "a": "x y"}, {"q": "a", "a": "x y z"}]
    rows = read(records, "eval", text={**feature, "max_length": 4})
    assert rows == ["a X Y </S>", "a X Y </s>"]
    rows = read(records, "eval", text={**feature, "max_length": 4, "overflow": "split"})
    assert rows == ["a X Y </S>", "a X Y </s>", "Z </S>"]


def test_the_end_of_a_cut_field_in_the_middle_is_not_trained_on(read):
    feature = {"template": "{a} </s> {b} </s>", "train_on": ["a", "b"], "max_length": 5}
    assert read([{"a": "a b c d", "b": "x"}], "eval", text=feature) == ["A B </s> X </S>"]


def test_the_pieces_that_stay_are_numbered_without_a_gap(tmp_path):
    tokenizer = {"type": "whitespace", "vocabulary": support.write_lines(tmp_path / "w", WORDS)}
    feature = {"template": "{q} {a}", "train_on": "a", "max_length": 2, "overflow": "split"}
    records = [{"q": "a b c d e", "a": "x y"}, {"q": "a b c", "a": ""}]
    config = {
        "features": {"text": {"tokenizer": tokenizer, **feature}},
        "data": {"eval": {"records": records}},
    }
    batches = support.as_numpy(tfseq.make_input_fn(config, "eval")())
    rows = tfseq.restore_order((batch, batch["text_ids"]) for batch in batches)
    assert [[WORDS[id_] for id_ in row if id_] for row in rows] == [["e", "x"], ["y"], ["a", "b"]]


@pytest.mark.parametrize("after_cut", [False, True])
def test_a_mark_that_the_template_has_is_not_doubled(read, after_cut):
    marks = {"bos": True, "eos": True, "eos_after_cut": after_cut}
    rows = read([{"a": "a", "b": ""}], text={"template": "<s> {a} </s> {b} </s>\n", **marks})
    assert rows == ["<s> a </s> </s>"]
    turns = {"user": "<s> {content}", "assistant": " {content} </s>"}
    records = [{"text": chat("U: a", "A: b")}, {"text": chat("A: b", "U: a")}]
    rows = read(records, text={"template": {**turns, "user": "<s> {content} "}, **marks})
    assert rows == ["<s> a b </s>", "<s> b </s> <s> a </s>"]


def test_the_sides_of_a_pair_keep_the_same_prompt(read):
    rng = random.Random(0)
    records = [
        {key: f"{key[0]} " * rng.randint(1, 14) for key in ("prompt", "chosen", "rejected")}
        for _ in range(300)
    ]
    common = {"eos": True, "max_length": 14, "overflow": "truncate"}
    sides = {
        side: {"template": f"U: {{prompt}} A: {{{side}}}", "train_on": side, **common}
        for side in ("chosen", "rejected")
    }
    found = read(records, **sides)
    for record, *rows in zip(records, *found.values(), strict=True):
        prompts, answers = zip(*(row.split(" A: ") for row in rows), strict=True)
        assert prompts[0] == prompts[1]
        assert prompts[0].count("p") >= min(5, record["prompt"].count("p"))
        for side, answer in zip(sides, answers, strict=True):
            whole = [*record[side].upper().split(), "</S>"]
            assert answer.split() == whole[: 14 - len(prompts[0].split()) - 1]


LONG = chat("S: s", "U: a b", "A: c d", "U: e f", "A: x y z")


@pytest.mark.parametrize(
    ("train_on", "length", "row"),
    [
        ("assistant", 18, "S: s </s> U: a b </s> A: C D </S> U: e f </s> A: X Y"),
        ("assistant", 13, "S: s </s> U: a b </s> A: C D </S> U: e"),
        ("last", 20, "S: s </s> U: a b </s> A: c d </s> U: e f </s> A: X Y Z </S>"),
        ("last", 19, "S: s </s> A: c d </s> U: e f </s> A: X Y Z </S>"),
        ("last", 15, "S: s </s> U: e f </s> A: X Y Z </S>"),
        ("last", 10, "S: s </s> U: e f </s> A: X Y"),
    ],
)
def test_a_chat_keeps_its_turns_whole(read, train_on, length, row):
    feature = {"template": TURNS, "train_on": train_on, "max_length": length}
    assert read([{"text": LONG}], "eval", text=feature) == [row]


@pytest.mark.parametrize(
    ("length", "row"),
    [
        (15, "S: s </s> A: C D </S> U: e f </s> A:"),
        (8, "S: s </s> U: e f </s> A:"),
        (7, "S: s </s> U: e </s> A:"),
    ],
)
def test_a_prompt_loses_its_first_turns_and_keeps_its_question(read, length, row):
    feature = {"template": TURNS, "train_on": "assistant", "max_length": length, "system": "s"}
    records = [{"text": LONG}, {"text": LONG[1:-1]}]
    assert read(records, "infer", text={**feature, "overflow": "split"}) == [row, row]


def test_the_chats_of_a_pair_lose_the_same_turns(read):
    side = {"template": TURNS, "train_on": "last", "max_length": 18, "overflow": "truncate"}
    record = {"chosen": LONG, "rejected": [*LONG[:-1], *chat("A: x")]}
    assert read([record], chosen=side, rejected=side) == {
        "chosen": ["S: s </s> A: c d </s> U: e f </s> A: X Y Z </S>"],
        "rejected": ["S: s </s> A: c d </s> U: e f </s> A: X </S>"],
    }


def test_masks_keep_the_end_on_every_piece(tmp_path):
    words = support.write_lines(tmp_path / "words.txt", [*WORDS, "<mask>"])
    text = {"tokenizer": {"type": "whitespace", "vocabulary": words}, "eos": True, "max_length": 3}
    masks = {"type": "mask_tokens", "feature": "text", "mask_token": "<mask>"}
    config = support.config_of(
        {"text": text | {"overflow": "truncate"}}, [{"text": "a b c d"}], transforms=[masks]
    )
    assert support.rows_of(tfseq.make_input_fn(config, "infer"))["text_ids"].to_list() == [
        [3, 4, 2]
    ]
