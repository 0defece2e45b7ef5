import csv
import json
import random

import pytest
import tensorflow as tf

import tfseq
from tests import support
from tests.rows.templates.conftest import PIECES
from tests.rows.templates.reference import expected, rows_of, sampled
from tests.rows.templates.test_fields import KEYS, ids
from tests.tokenizers.huggingface import families
from tfseq import cli

TURNS = {
    "system": "[MASK]{content}",
    "user": "[CLS]u {content}[SEP]",
    "assistant": "[CLS]z {content}[SEP]:",
}
CHAT = {"template": TURNS, "train_on": "assistant"}
MARKS = ["im_start", "im_end", "begin_of_text", "start_header_id", "end_header_id", "eot_id"]


def chat(*turns):
    roles = {"s": "system", "u": "user", "z": "assistant"}
    return {"input": [{"role": roles[turn[0]], "content": turn[2:]} for turn in turns]}


def as_chatml(turns):
    if not turns or turns[0][0] != "system":
        yield "<|im_start|>system\nBa ko.<|im_end|>\n"
    for role, content in turns:
        yield from (f"<|im_start|>{role}\n", (content, role == "assistant"), "<|im_end|>\n")


def as_llama3(turns):
    yield "<|begin_of_text|>"
    for role, content in turns:
        yield f"<|start_header_id|>{role}<|end_header_id|>\n\n"
        yield from ((content.strip(), role == "assistant"), "<|eot_id|>")


@pytest.mark.parametrize(
    ("family", "feature", "written"),
    [
        ("mistral", {"template": "chatml", "system": "Ba ko."}, as_chatml),
        ("llama3", {"template": "llama3"}, as_llama3),
    ],
)
def test_a_ready_template_is_tokenized_whole(family, feature, written, configure, tmp_path):
    reference = families.edited(families.FAMILIES[family](), lambda spec: None)
    reference.add_special_tokens([f"<|{mark}|>" for mark in MARKS])
    rng, texts = random.Random(0), [*support.sentences(9, longest=4), "", "\n ba\u3000", "7 ä😀 "]
    roles = ["system", "user", "assistant"]
    chats = [[(rng.choice(roles), rng.choice(texts)) for _ in range(n % 6)] for n in range(60)]
    records = [{"input": [{"role": r, "content": text} for r, text in turns]} for turns in chats]
    tokenizer = families.saved(reference, tmp_path)
    config = configure(records, tokenizer=tokenizer, train_on="assistant", **feature)
    rows, _ = sampled(config, "eval", *KEYS)
    for row, turns in zip(rows.values(), chats, strict=True):
        assert row == expected(reference, written(turns)), turns


def test_sharegpt_and_json_in_a_line_read_alike(configure, tmp_path):
    shared = [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]
    config = configure([], **CHAT)
    lines = map(json.dumps, [shared, chat("u a", "z b")["input"], chat("u a")["input"], []])
    config["data"]["train"] = {"files": {"input": support.write_lines(tmp_path / "a.txt", lines)}}
    rows, counts = sampled(config, "train", "input_ids", "input_loss_mask")
    row = ids("[CLS] u a [SEP] [CLS] z b [SEP] :"), [0, 0, 0, 0, 0, 0, 1, 1, 0]
    assert rows == {0: row, 1: row}
    assert counts["dropped"] == {"empty": 1, "nothing_to_train_on": 1}


def test_inference_ends_with_the_opening_of_the_trained_role(configure):
    records = [chat("u a"), chat("s c", "u a", "z b"), chat("u a", "z b", "u c")]
    rows, _ = sampled(configure(records, **CHAT, system="q", eos=True), "infer", "input_ids")
    assert [row for (row,) in rows.values()] == [
        ids("[MASK] q [CLS] u a [SEP] [CLS] z"),
        ids("[MASK] c [CLS] u a [SEP] [CLS] z"),
        ids("[MASK] q [CLS] u a [SEP] [CLS] z b [SEP] : [CLS] u c [SEP] [CLS] z"),
    ]


def test_a_dataset_s_chats_are_packed(configure):
    turns = {"input": {"role": ["human", "assistant"], "content": ["a", "b"]}}
    config = {**configure([], **CHAT, max_length=20), "batching": {"method": "packed"}}
    (batch,) = support.as_numpy(
        tfseq.batches(tf.data.Dataset.from_tensors(turns).repeat(2), config)
    )
    row = ids("[CLS] u a [SEP] [CLS] z b [SEP] :"), [0] * 6 + [1] * 3, [0] * 6 + [1, 1, 0]
    assert rows_of([batch], *KEYS) == {0: row, 1: row}
    assert (batch["input_ids"].shape, batch["input_update_loss_tokens"]) == ((1, 20), 4)


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        (
            [{"role": "tool", "content": "a"}],
            "message 1 has the role 'tool', which the template lacks",
        ),
        ([{"role": ["user"], "content": "a"}], "message 1 is .*Give it a role"),
        ([{"role": "user", "content": None}], "message 1 is .*None.*Give it a role and a content"),
        (
            [{"role": "user", "content": "", "tool_calls": [{"name": "f"}]}],
            "message 1 has tool_calls",
        ),
        ([{"role": "user"}], "message 1 is .*Give it a role and a content"),
        ("hello", "found 'hello', but a chat is a list"),
    ],
)
def test_a_bad_chat_is_named_by_its_line(configure, messages, message):
    with pytest.raises(tfseq.ConfigError, match=f"a.jsonl:2: input: {message}"):
        tfseq.make_input_fn(configure([chat("u a", "z b"), {"input": messages}], **CHAT))


def test_a_store_is_checked_again_for_fewer_roles(configure):
    config = configure([chat("s a", "z b")], **CHAT)
    tfseq.make_input_fn(config)
    config["features"]["input"]["template"] = {"assistant": TURNS["assistant"]}
    with pytest.raises(tfseq.DataError, match="the role 'system'"):
        tfseq.make_input_fn(config)


@pytest.mark.parametrize(
    ("template", "message"),
    [({"user": "{text}"}, "Put {content} in it"), ({"user": "{name}{content}"}, "found {name}")],
)
def test_a_turn_has_one_field(configure, template, message):
    with pytest.raises(tfseq.ConfigError, match=message):
        tfseq.load_config(configure([], template=template))


def said(role, content, **others):
    return {"role": role, "content": content, **others}


ANSWER = [said("assistant", "b")]
WHOLE_RECORDS = [
    ({"input": [said("user", "a"), *ANSWER], "System": "c"}, "s c, u a, z B"),
    ({"input": [said("system", "c"), *ANSWER], "system": "c", "prompt": "a"}, "s c, u a, z B"),
    ({"input": [said("user", "a"), *ANSWER], "prompt": "a", "tools": "[]"}, "u a, z B"),
    ({"input": ANSWER, "prompt": [said("user", "a")], "system": None}, "u a, z B"),
    ({"input": [said("user", "a"), *ANSWER], "prompt": [said("user", "a")]}, "u a, z B"),
    ({"input": [said("assistant", "a", weight=0), *ANSWER]}, "z a, z B"),
    (
        {"input": [said("assistant", "a", train=False), said("assistant", "b", weight=1)]},
        "z a, z B",
    ),
    ({"input": [said("assistant", "a", loss_weight=0.0, tool_calls=None), *ANSWER]}, "z a, z B"),
    (
        {"input": [said("assistant", [{"type": "text", "text": each} for each in ("a ", "b")])]},
        "z A B",
    ),
]
SHORT_TURNS = {"system": "sep {content} :", "user": "u {content} :", "assistant": "z {content} :"}


def shown(row, mask):
    words = [PIECES[id_].upper() if on else PIECES[id_] for id_, on in zip(row, mask, strict=True)]
    return " ".join(words).replace("sep", "s").replace(" :", ",").removesuffix(",")


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_every_part_of_a_record_is_shown(configure, tmp_path, suffix):
    records, texts = zip(*WHOLE_RECORDS, strict=True)
    config = configure(records, template=SHORT_TURNS, train_on="assistant", system="{system}")
    if suffix == "csv":
        with open(path := tmp_path / "a.csv", "w", newline="") as file:
            table = csv.DictWriter(file, ["input", "system", "prompt", "tools"])
            table.writeheader()
            for record in records:
                table.writerow(
                    {
                        k.lower(): json.dumps(v) if isinstance(v, list) else v
                        for k, v in record.items()
                    }
                )
        config["data"]["train"] = {"path": path}
    rows, _ = sampled(config, "train", "input_ids", "input_loss_mask")
    assert tuple(shown(*row) for row in rows.values()) == texts


def test_columns_and_constants_can_give_the_system_message(configure):
    config = configure([{"input": ANSWER, "rules": "c"}, {"input": ANSWER}], template=SHORT_TURNS)
    config["features"]["input"] |= {"train_on": "assistant", "system": "q {tone}"}
    corpus = {"columns": {"system": "rules"}, "constants": {"tone": "a"}}
    config["data"] = {"train": config["data"]["train"] | corpus}
    rows, _ = sampled(config, "train", "input_ids", "input_loss_mask")
    assert [shown(*row) for row in rows.values()] == ["s c, z B", "s q a, z B"]
    config["data"]["train"]["columns"] = {"system": "rulez"}
    with pytest.raises(tfseq.DataError, match="no key 'rulez'"):
        tfseq.make_input_fn(config)
    config["features"]["input"]["system"] = "q {tone} {rules}"
    with pytest.raises(tfseq.ConfigError, match="columns: {system: rules}"):
        tfseq.make_input_fn(config)


def test_a_dataset_s_chats_have_their_parts_too(configure):
    turns = {"role": ["assistant"] * 2, "content": ["a", "b"], "weight": [0, 1]}
    config = configure([], template=SHORT_TURNS, train_on="assistant")
    examples = tf.data.Dataset.from_tensors({"input": turns, "system": "c", "prompt": "q"})
    batches = support.as_numpy(tfseq.batches(examples, config))
    assert shown(*rows_of(batches, "input_ids", "input_loss_mask")[0]) == "s c, u q, z a, z B"


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"input": ANSWER, "tools": [{"name": "f"}]}, "the record has tools"),
        ({"input": [said("system", "a")], "system": "b"}, "another system message"),
        ({"input": [said("assistant", "a", function_call={"name": "f"})]}, "has .*function_call"),
        ({"input": [said("assistant", "a", reasoning_content="hm")]}, "has reasoning_content"),
        ({"input": [said("user", [{"type": "image_url"}])]}, "a part of type 'image_url'"),
        ({"input": [said("assistant", "a", weight=0.5)]}, "weight is 0.5"),
        ({"input": [said("assistant", "a", weight=0)]}, "has no loss mask"),
    ],
)
def test_a_part_that_cannot_be_shown_is_refused(configure, record, message):
    with pytest.raises(tfseq.DataError, match=f"a.jsonl:1: input: .*{message}"):
        tfseq.make_input_fn(configure([record], template=TURNS))


def test_filters_count_a_chat_s_words(configure):
    config = configure([chat("u a a", "z b"), chat("u a", "z b"), chat("z a b c")], **CHAT)
    config["data"]["train"]["transforms"] = [{"type": "min_words", "min": 3}]
    assert list(sampled(config, "train", "input_ids")[0]) == [0, 2]


def test_a_template_s_own_tokens_do_not_count_as_shattered_words(configure, tmp_path, capsys):
    path = support.write_lines(tmp_path / "c.json", [json.dumps(configure([chat("z b")], **CHAT))])
    assert cli.run(["check", f"--config={path}"]) == 0
    assert "shatter" not in capsys.readouterr().out
