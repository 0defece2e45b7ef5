import json
import random

import pytest
import tensorflow as tf

import tfseq
from tests import support
from tests.rows.templates.reference import expected, rows_of, sampled
from tests.rows.templates.test_fields import KEYS, ids
from tests.tokenizers.huggingface import families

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
        ([{"role": ["user"], "content": "a"}], "message 1 has the role"),
        ([{"role": "user", "content": None}], "in message 1, found null"),
        ([{"role": "user", "content": "", "tool_calls": [{}]}], "message 1 has tool_calls"),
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
