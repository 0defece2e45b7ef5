import random

import pytest
import tensorflow as tf
import tokenizers

import tfseq
from tests import questions, support

SIDES = ("question", "context")
FEATURES = {
    "concept": {"type": "ids", "max_per_token": 3, "pad_id": 7},
    "tag": {"type": "ids", "rank": 1},
    "path": {"type": "ids", "rank": 3},
    "score": {"type": "number", "rank": 1},
    "topic": {"type": "label", "names": ["a", "b"]},
}
KEYS = ("concept_ids", "concept_counts", "tag_ids", "path_ids", "path_counts", "score")


def annotated(tokenizer, rng):
    """Records with each side given per token or on spans, and each token's lists of values."""

    def ids():
        return [rng.randrange(10, 99) for _ in range(rng.randrange(3))]

    draws = {
        "concept": ids,
        "tag": lambda: rng.randrange(1, 9),
        "path": lambda: [ids() for _ in range(rng.randrange(3))],
        "score": lambda: rng.randrange(9) / 4,
    }
    records, lists = questions.synthetic(40), {}
    for index, record in enumerate(records):
        record["topic"] = "ab"[index % 2]
        for name, draw in draws.items():
            record[name] = {}
            for side in SIDES:
                tokens = tokenizer.encode(record[side], add_special_tokens=False).offsets
                given = [draw() for _ in tokens]
                over = [[value] for value in given]
                if rng.random() < 0.5:
                    edges = range(len(record[side]) + 1)
                    spans = [sorted(rng.sample(edges, 2)) for _ in range(rng.randrange(4))]
                    given = [{"start": a, "end": b, "value": draw()} for a, b in spans]
                    over = [
                        [s["value"] for s in given if s["start"] < end and start < s["end"]]
                        for start, end in tokens
                    ]
                record[name][side] = given
                for token, values in zip(tokens, over, strict=True):
                    lists[name, index, side, *token] = values
    return records, lists


def test_features_of_any_rank_follow_their_tokens(tmp_path, caplog):
    config = questions.config(tmp_path, [], features=FEATURES, windows={"layout": "stacked"})
    tokenizer = tokenizers.BertWordPieceTokenizer.from_file(
        f"{tmp_path}/vocab.txt", lowercase=False
    )
    records, lists = annotated(tokenizer, random.Random(0))
    questions.write_jsonl(tmp_path / "questions.jsonl", records)
    batches = support.as_numpy(tfseq.make_input_fn(config, "eval")())
    assert all((batch["topic"] == batch["index"] % 2).all() for batch in batches)
    assert max(batch["concept_ids"].shape[-1] for batch in batches) == 3

    windows = questions.windows_of(batches, (*KEYS, "offsets"))
    assert {index for index, _ in windows} == set(range(len(records)))
    for (index, _), window in windows.items():
        asked = tokenizer.encode(records[index]["question"], add_special_tokens=False).offsets[:8]
        places = [("context", *span) for span in window["offsets"]]
        places[1 : 1 + len(asked)] = [("question", *span) for span in asked]
        for token, place in enumerate(places):
            found = {key: window[key][token] for key in KEYS}
            concepts, tags, paths, scores = (
                lists.get((name, index, *place), []) for name in ("concept", "tag", "path", "score")
            )
            concepts, paths = sum(concepts, [])[:3], sum(paths, [])
            assert found["concept_ids"] == (concepts + [7] * 3)[: len(found["concept_ids"])]
            assert (found["concept_counts"], found["path_counts"]) == (len(concepts), len(paths))
            assert [list(filter(None, each)) for each in found["path_ids"][: len(paths)]] == paths
            assert (found["tag_ids"], found["score"]) == ([*tags, 0][0], [*scores, 0][0])
    capped = {key[1] for key in lists if key[0] == "concept" and len(sum(lists[key], [])) > 3}
    assert f" {len(capped)} concept capped" in caplog.text


def test_a_wrong_number_of_tokens_is_found_before_the_first_batch(tmp_path):
    record = {**questions.record("q1", "ba?", "bake di"), "tag": {"context": [1, 2]}}
    config = questions.config(tmp_path, [record], features={"tag": FEATURES["tag"]})
    with pytest.raises(tfseq.DataError, match="jsonl:1: question 'q1': tag.context .* 2 .* 3"):
        tfseq.make_input_fn(config)


def test_a_users_dataset_gives_features_per_token_or_on_spans(tmp_path):
    spans = {"start": [0, 2], "end": [4, 7], "value": tf.ragged.constant([[1], [2, 3]])}
    example = {"context": "bake di", "concept": {"question": [[4], [5]], "context": spans}}
    asked = tf.data.Dataset.from_tensor_slices(["ba?", "ba ke?"])
    features = {"concept": FEATURES["concept"]}
    config = questions.config(tmp_path, [], features=features, max_tokens=99, pool_size=1)
    dataset = asked.map(lambda question: {**example, "question": question})
    batches = tfseq.batches(dataset, config, "infer").as_numpy_iterator()
    batch = next(batches)
    assert batch["concept_counts"].tolist() == [[0, 1, 1, 0, 1, 3, 2, 0]]
    assert batch["concept_ids"][0, [1, 2, 4, 5, 6]].tolist() == [
        *([4, 7, 7], [5, 7, 7]),
        *([1, 7, 7], [1, 2, 3], [2, 3, 7]),
    ]
    with pytest.raises(tf.errors.InvalidArgumentError, match="for .2. tokens, .* finds .3."):
        next(batches)
