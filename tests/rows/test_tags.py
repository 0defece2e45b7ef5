import json

import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import support

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "b", "##a", "##b", "."]
NAMES = ["O", "B", "I"]
RECORDS = [
    {"text": ["ab", "a", "bba."], "tags": ["B", "I", "O"]},
    {"text": [], "tags": []},
    {"text": ["\u200b", "b", "zz"], "tags": ["B", "I", "B"]},
]
KEYS = "text_ids", "text_word_ids", "tags", "tags_loss_mask"
FIRST = [
    [2, 4, 7, 4, 5, 7, 6, 8, 3],
    [-1, 0, 0, 1, 2, 2, 2, 2, -1],
    [0, 1, 0, 2, 0, 0, 0, 0, 0],
    [0, 1, 0, 1, 1, 0, 0, 0, 0],
]
THIRD = [[2, 5, 1, 3], [-1, 1, 2, -1], [0, 2, 1, 0], [0, 1, 1, 0]]


@pytest.fixture
def config(tmp_path):
    vocabulary = support.write_lines(tmp_path / "vocab.txt", PIECES)
    text = {"tokenizer": {"type": "wordpiece", "vocabulary": vocabulary}, "bos": True, "eos": True}
    path = support.write_lines(tmp_path / "a.jsonl", map(json.dumps, RECORDS))
    tags = {"type": "tags", "of": "text", "names": NAMES}
    return support.config_of({"text": text, "tags": tags}, {"path": path}, ["train", "eval"])


def test_packed_rows_carry_tags_on_first_pieces(config):
    config["features"]["text"]["max_length"] = 14
    input_fn = tfseq.make_input_fn({**config, "batching": {"method": "packed"}}, epochs=1)
    (batch,) = support.as_numpy(input_fn())
    for key, first, third, pad in zip(KEYS, FIRST, THIRD, (0, -1, 0, 0), strict=True):
        joined = [*first, *third] if batch["index"][0, 0] == 0 else [*third, *first]
        assert batch[key].tolist() == [[*joined, pad]]
    assert (batch["tags"].dtype, batch["tags_loss_mask"].dtype) == (np.int32, np.float32)
    assert (batch["tags_update_loss_tokens"], batch["update_examples"]) == (5, 2)
    counts = input_fn.split.sample_counts
    assert (counts["dropped"], counts["word_without_tokens"]) == ({"empty": 1}, 1)


def test_a_dataset_s_split_pieces_keep_every_tag(config):
    config["features"]["text"] |= {"max_length": 6, "overflow": "split"}
    dataset = tf.data.Dataset.from_tensors({key: RECORDS[0][key] for key in ("text", "tags")})
    (batch,) = support.as_numpy(tfseq.batches(dataset, config, "eval"))
    order = np.argsort(batch["piece"])
    assert batch["text_word_ids"][order].tolist() == [[-1, 0, 0, 1, 2, -1], [-1, 2, 2, 2, -1, -1]]
    assert batch["tags"][order][batch["tags_loss_mask"][order] > 0].tolist() == [1, 2, 0]


def test_words_may_stand_between_spaces_or_as_json_in_a_cell(config, tmp_path):
    rows = ["[ a\tB O", '["a b", "a"]\t["I", "O"]']
    config["data"] = {"eval": {"path": support.write_lines(tmp_path / "a.tsv", rows)}}
    input_fn = tfseq.make_input_fn(config, "eval")
    assert list(input_fn.values("text")) == [["[", "a"], ["a b", "a"]]
    assert list(input_fn.values("tags")) == [[1, 0], [2, 0]]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": ["a", "b"], "tags": ["O"]}, "tags: found 1 tags for 2 words"),
        ({"text": ["a"], "tags": ["X"]}, "tags: found 'X', which is not in `names`"),
        ({"text": "['a', 'b']", "tags": "O O"}, "text: found .*, a list as Python prints it"),
        ({"text": None, "tags": []}, "text: found null, but a list is needed"),
        ({"text": [["a"]], "tags": ["O"]}, r"text: found \['a'\], but a text is needed"),
    ],
)
def test_a_bad_record_is_named_by_its_line(config, record, message):
    support.write_lines(config["data"]["train"]["path"], map(json.dumps, [RECORDS[0], record]))
    with pytest.raises(tfseq.DataError, match=f"a.jsonl:2: {message}"):
        tfseq.make_input_fn(config)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"features.tags.of": "txt"}, "Did you mean 'text'"),
        ({"features.tags.of": None}, "tags need `of`"),
    ],
)
def test_config_errors(config, overrides, message):
    with pytest.raises(tfseq.ConfigError, match=message):
        tfseq.load_config(config, overrides)


@pytest.mark.parametrize("mode", ["eval", "infer"])
def test_outside_training_no_word_is_cut_off(config, mode):
    config["features"]["text"]["max_length"] = 6
    config["data"][mode] = {"records": [{"text": ["a"] * 17, "tags": ["O"] * 17}]}
    word_ids = support.rows_of(tfseq.make_input_fn(config, mode))["text_word_ids"]
    assert [each for each in word_ids.values.numpy() if each >= 0] == list(range(17))
