"""Every pair of options occurs in some case, and each case keeps the five promises."""

import collections
import itertools
import random

import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import support
from tests.pipeline import reference_rows as reference
from tests.pipeline.reference_rows import LENGTH
from tests.stored.epochs import WORDS
from tfseq.batching.settings import DEVICE_CAPS
from tfseq.tables.rows import rows_of

OPTIONS = {
    "kind": ["text", "ids", "frames", "template", "chat", "tags", "factors", "texts"],
    "overflow": ["drop", "truncate", "split", "windows", "stacked"],
    "method": ["buckets", "sorted", "packed", "fixed_shapes"],
    "transform": [None, "mask_tokens", "take_tokens", "threshold"],
    "mode": ["train", "eval", "infer"],
    "other": [None, "text", "classes"],
    "padding": [None, "pad_to", "left"],
    **dict.fromkeys(["bos", "eos", "eos_after_cut", "sampling"], [False, True]),
    **dict.fromkeys(["devices", "prepared"], [False, True]),
}
# docs/config.md lists these, under "What cannot be combined".
REFUSED = [
    *({"kind": "texts", "overflow": each} for each in ("split", "windows", "stacked")),
    *({"kind": "texts", "method": each} for each in ("packed", "fixed_shapes")),
    *({"overflow": "stacked", "method": each} for each in ("packed", "fixed_shapes")),
    *({"kind": each, "transform": "mask_tokens"} for each in ("template", "chat", "texts")),
    *({"kind": each, "transform": "mask_tokens"} for each in ("ids", "frames")),
    *({"kind": each, "padding": "left"} for each in ("texts", "ids", "frames")),
    *({"kind": each, "sampling": True} for each in ("ids", "frames")),
    {"overflow": "stacked", "padding": "left"},
]
# In these, one option would do nothing. A case with them would only seem to cover its other pairs.
IDLE = [
    *({"mode": each, "sampling": True} for each in ("eval", "infer")),
    *({"mode": each, "transform": "threshold"} for each in ("eval", "infer")),
    *({"mode": each, "padding": "left"} for each in ("train", "eval")),
    *({"kind": each, "transform": "take_tokens"} for each in ("frames", "texts")),
    *({"kind": each, mark: True} for each in ("ids", "frames") for mark in ("bos", "eos")),
    {"mode": "infer", "transform": "mask_tokens"},
    {"mode": "infer", "method": "packed"},
]
NAMES = {"text": "a", "template": "x", "chat": "chat", "tags": "words", "factors": "words"}
BUDGET, CAP, CLASSES = 720, 360, ["x", "y", "z"]


def pairs_in(case):
    return set(itertools.combinations(case.items(), 2))


def covering_cases():
    """Greedily, the random case with the most new pairs, until no allowed pair is left."""
    draw = random.Random(0)
    drawn = ({key: draw.choice(each) for key, each in OPTIONS.items()} for _ in range(10_000))
    allowed = [x for x in drawn if not any(each.items() <= x.items() for each in REFUSED + IDLE)]
    waiting = [(case, pairs_in(case)) for case in allowed]
    while (best := max(waiting, key=lambda each: len(each[1])))[1]:
        yield best[0]
        waiting = [(case, pairs - best[1]) for case, pairs in waiting]


def synthetic_records():
    draw = random.Random(1)

    def line(longest, shortest=0):
        return " ".join(draw.choices(WORDS, k=draw.randint(shortest, longest)))

    for _ in range(40):
        words, roles = line(9).split(), ["user", "assistant"] * draw.randint(1, 2)
        yield {
            "a": line(13),
            "b": line(6),
            "ids": [draw.randrange(40) for _ in range(draw.randrange(30))],
            "frames": [[draw.randrange(9) / 4, 1.0] for _ in range(draw.randrange(30))],
            "chat": [{"role": role, "content": line(3, 1)} for role in roles],
            "words": words,
            "tags": [draw.randrange(3) for _ in words],
            "texts": [line(8) for _ in range(draw.randrange(4))],
            "classes": draw.sample(CLASSES, draw.randrange(3)),
            "score": draw.random(),
        }


CASES, RECORDS = list(covering_cases()), list(synthetic_records())


def remove_some(examples, random, feature):
    ids = examples[feature]
    stays = ids.with_values(tf.reduce_all(ids.values[:, None] != reference.REMOVED, 1))
    places = tf.ragged.boolean_mask(tf.ragged.range(ids.row_lengths()), stays)
    return examples.take_tokens(feature, places)


def has_random_size(case):
    """No limit on tokens can be promised for such rows, so their budget counts rows."""
    return case["sampling"] and (case["kind"] == "texts" or case["overflow"] == "stacked")


def config_for(case, folder):
    kind, mode = case["kind"], case["mode"]
    name, text = (
        NAMES.get(kind, kind),
        {"tokenizer": {"type": "sentencepiece", "model": reference.MODEL}},
    )
    marked = text | {key: case[key] for key in ("bos", "eos", "eos_after_cut")}
    roles = {"user": "ba {content}</s>", "assistant": "bo {content}</s>"}
    feature = {
        "ids": {"type": "ids"},
        "frames": {"type": "frames", "width": 2},
        "template": marked | {"template": "{a} ba {b}", "train_on": "b"},
        "chat": marked | {"template": roles, "train_on": "assistant"},
        "texts": marked | {"rank": 1},
    }.get(kind, marked)
    feature |= {"sampling": {"dropout": 1.0}} if case["sampling"] else {}
    feature |= {"infer_padding": "left"} if case["padding"] == "left" else {}
    features, sections = {name: feature}, {"cache_dir": str(folder)}
    if case["overflow"] in ("windows", "stacked"):
        sections["windows"] = {
            "feature": name,
            "length": LENGTH,
            "overlap": reference.OVERLAP,
            "layout": "stacked" if case["overflow"] == "stacked" else "flat",
            "pad_to_length": case["padding"] == "pad_to",
        }
    else:
        feature |= {"max_length": LENGTH, "overflow": case["overflow"]}
        feature |= {"pad_to": LENGTH} if case["padding"] == "pad_to" else {}
    if name == "words":
        features["tags"] = {
            "type": "tags",
            "of": name,
            "pieces": "all" if kind == "factors" else "first",
        }
    if case["other"] == "text":
        features["b"] = text | {"max_length": 30}
    elif case["other"]:
        features["classes"] = {"type": "label", "rank": 1, "names": CLASSES}

    corpus = {"records": RECORDS, "transforms": []}
    if case["transform"] == "mask_tokens":
        corpus["transforms"] = [{"type": "mask_tokens", "feature": name, "mask_token": "<unk>"}]
    elif case["transform"] == "take_tokens":
        corpus["transforms"] = [{"type": remove_some, "stage": "ids", "feature": name}]
    elif case["transform"] == "threshold":
        features["score"] = {"type": "number"}
        corpus["transforms"] = [
            {"type": "threshold", "feature": "score", "min": reference.LOWEST_SCORE}
        ]
    batching = (
        {"fixed_shapes": 2} if case["method"] == "fixed_shapes" else {"method": case["method"]}
    )
    batching |= {"max_tokens": BUDGET, "max_tokens_per_device": CAP if case["devices"] else None}
    if has_random_size(case):
        batching = {"method": case["method"], "max_sentences": 8, "max_sentences_per_device": 2}
    return support.config_of(features, corpus, [mode], batching=batching, **sections)


def found_rows(batches, name, keys):
    """By example, each of its rows: the real values of these keys, and its place in the batch."""
    found = collections.defaultdict(dict)
    for batch in batches:
        for place in map(tuple, np.argwhere(batch["index"] >= 0)):
            row, is_stacked = place[0], "window_mask" in batch
            for window in np.flatnonzero(batch["window_mask"][row]) if is_stacked else [None]:
                where = (row, window) if is_stacked else (row,)
                if f"{name}_segment_ids" in batch:
                    real = batch[f"{name}_segment_ids"][row] == place[1] + 1
                elif f"{name}_padding_mask" in batch:
                    real = batch[f"{name}_padding_mask"][row]
                else:
                    real = slice(batch[f"{name}_length"][where if is_stacked else place])
                part = next((batch[x] for x in ("piece", "window") if x in batch), None)
                number = 0 if part is None else part[where if is_stacked else place]
                assert number not in found[batch["index"][place]]
                values = {key: batch[key][where][real].tolist() for key in keys}
                found[batch["index"][place]][number] = values, batch, place
    return {index: [rows[at] for at in range(len(rows))] for index, rows in found.items()}


def expected_values(tokens, case, name):
    kind, ids = case["kind"], [each.id for each in tokens]
    if case["transform"] == "mask_tokens":
        values = {f"{name}_labels": [x * (x not in (reference.BOS, reference.EOS)) for x in ids]}
    else:
        values = {name if kind == "frames" else f"{name}_ids": ids}
    if kind in ("template", "chat", "tags", "factors"):
        values[f"{'tags' if name == 'words' else name}_loss_mask"] = [x.is_trained for x in tokens]
    if name == "words":
        values |= {"tags": [x.tag for x in tokens], "words_word_ids": [x.word for x in tokens]}
    return values


def check_rows(batches, input_fn, case):
    """Promises 1 and 2: each example has the reference's rows, or is counted as dropped."""
    name, expected, dropped = NAMES.get(case["kind"], case["kind"]), {}, collections.Counter()
    for index, record in enumerate(RECORDS):
        try:
            expected[index] = [
                expected_values(x, case, name) for x in reference.rows_of(record, case)
            ]
        except reference.Dropped as reason:
            dropped[str(reason)] += 1
    assert input_fn.split.sample_counts["dropped"] == dropped
    found = found_rows(batches, name, next(iter(expected.values()))[0])
    assert found.keys() == expected.keys()
    for index, rows in found.items():
        for values, batch, place in rows:
            if case["kind"] == "texts":
                texts = zip(values["texts_ids"], batch["texts_counts"][place], strict=False)
                values["texts_ids"] = [ids[:count] for ids, count in texts]
            if case["other"] == "classes":
                classes = [each in RECORDS[index]["classes"] for each in CLASSES]
                assert batch["classes"][place].tolist() == classes
            elif case["other"]:
                assert batch["b_length"][place] == len(reference.PIECES.encode(RECORDS[index]["b"]))
        assert [values for values, *_ in rows] == expected[index], RECORDS[index]


def check_updates(batches, config, case):
    """Promises 3 and 4: no batch is over budget, and the updates are those of one plain device."""
    name, updates = NAMES.get(case["kind"], case["kind"]), collections.defaultdict(list)
    for batch in batches:
        updates[batch["position"][2]].append(batch)
        sizes = [batch[key].size for key in (f"{name}_ids", "b_ids") if key in batch]
        size = max(sizes + [batch["frames"].size // 2] if name == "frames" else sizes)
        assert has_random_size(case) or size <= (CAP if case["devices"] else BUDGET)
    for own in updates.values():
        lengths = sum(each[f"{name}_length"].sum() for each in own)
        assert {each[f"{name}_update_tokens"] for each in own} == {lengths}
        for key in (key for key in own[0] if key.endswith("_update_loss_tokens")):
            assert own[0][key] == sum(
                x[key.replace("update_loss_tokens", "loss_mask")].sum() for x in own
            )

    plain = tfseq.make_input_fn(
        tfseq.load_config(config, {f"batching.{key}": None for key in DEVICE_CAPS}), case["mode"]
    )
    if case["mode"] == "train":
        ((epoch, pool, slices),) = plain.phase.pools.dataset(1)
        rows, planned = plain.batcher.plan(
            rows_of(plain.split.stages(plain.phase.pools.read(slices))), epoch, pool
        )
        indices = (tf.gather(rows.fields["index"], each) for each in planned)
        expected = [sorted(getattr(each, "flat_values", each).numpy()) for each in indices]
        assert [sorted(support.indices(each)) for each in updates.values()] == expected


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case.values())))
def test_a_case_keeps_the_promises(case, tmp_path):
    config, mode = config_for(case, tmp_path), case["mode"]
    if case["prepared"]:
        tfseq.prepare(config)
    input_fn = tfseq.make_input_fn(config, mode, epochs=1)
    has_text = case["kind"] not in ("ids", "frames") or case["other"] == "text"
    assert bool(input_fn.prepared) == (case["prepared"] and has_text)
    batches = support.as_numpy(
        input_fn(tf.distribute.InputContext(1, 0, 3 if case["devices"] else 1))
    )
    check_rows(batches, input_fn, case)
    check_updates(batches, config, case)


@pytest.mark.parametrize("pair", REFUSED, ids=str)
def test_what_cannot_be_combined_is_refused_before_step_1(pair, tmp_path):
    case = {key: values[0] for key, values in OPTIONS.items()} | pair
    with pytest.raises(tfseq.ConfigError):
        tfseq.make_input_fn(config_for(case, tmp_path))
