import collections

import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import support
from tfseq import report
from tfseq.corpus.records import Column
from tfseq.pipeline.serving import Preprocessor

NUMBERED = " ".join(f"w{number}" for number in range(20))


def config_of(folder, feature, texts, transforms, modes=("train",), **sections):
    files = {"text": support.write_lines(folder / "text.txt", texts)}
    corpus = {"files": files, "transforms": transforms}
    return support.config_of({"text": feature}, corpus, modes, **sections)


def noised(folder, model, texts, **transform):
    """The texts as the tokenizer gets them."""
    feature = {"tokenizer": {"type": "sentencepiece", "model": model}}
    config = config_of(folder, feature, texts, [{"feature": "text", **transform}])
    return [
        each.decode() for each in tfseq.make_input_fn(config).split.sample_table["text"].numpy()
    ]


def test_word_noise_has_its_rates_and_leaves_no_text_empty(tmp_path, small_model):
    texts = [NUMBERED] * 500 + ["alone \t"] * 100
    found = noised(tmp_path, small_model, texts, type="word_noise", drop=0.2, blank=0.1)
    assert set(found[500:]) == {"alone \t", "_"}
    rows = [text.split() for text in found[:500]]
    kept = sum(map(len, rows))
    assert kept / 10_000 == pytest.approx(0.8, abs=0.015)
    assert sum(row.count("_") for row in rows) / kept == pytest.approx(0.1, abs=0.012)
    for row in rows:
        rest = iter(NUMBERED.split())
        assert all(word in rest for word in row if word != "_")


def test_a_shuffle_moves_words_up_to_its_distance_within_their_text(tmp_path, small_model):
    found = noised(tmp_path, small_model, [NUMBERED] * 500, type="word_noise", shuffle=3)
    order = np.array([[int(word[1:]) for word in text.split()] for text in found])
    assert (np.sort(order) == np.arange(20)).all()
    assert set((order - np.arange(20)).flat) == set(range(-3, 4))


def test_case_noise_has_its_rates(tmp_path, small_model):
    shares = {"upper": 0.1, "lower": 0.2, "title": 0.3}
    found = noised(
        tmp_path, small_model, ["über  die EU-straße"] * 4000, type="case_noise", **shares
    )
    expected = {"ÜBER  DIE EU-STRASSE": 0.1, "über  die eu-straße": 0.2, "Über  Die EU-straße": 0.3}
    rates = {text: count / len(found) for text, count in collections.Counter(found).items()}
    assert rates == pytest.approx(expected | {"über  die EU-straße": 0.4}, abs=0.025)


def test_packed_masks_are_80_10_10_of_ordinary_tokens_and_stay_the_same_in_eval(tmp_path):
    words = [f"w{number}" for number in range(200)]
    listed = support.write_lines(tmp_path / "words", ["<blank>", "<s>", "</s>", "<mask>", *words])
    feature = {"tokenizer": {"type": "whitespace", "vocabulary": listed}, "max_length": 64}
    texts = [f"{NUMBERED} unknown <mask>"] * 2000
    config = config_of(
        tmp_path,
        {**feature, "bos": True, "eos": True},
        texts,
        [{"type": "mask_tokens", "feature": "text", "rate": 0.2}],
        ("eval",),
        batching={"method": "packed", "max_tokens": 64_000},
    )
    first, second = support.as_numpy(tfseq.make_input_fn(config, "eval", epochs=2)())
    ids, labels, mask = (first[f"text_{key}"] for key in ("ids", "labels", "loss_mask"))
    # Each epoch packs anew.
    in_order = (
        each["text_ids"][:, :48].reshape(-1, 24)[np.argsort(support.indices([each]))]
        for each in (first, second)
    )
    assert np.array_equal(*in_order) and mask.dtype == np.float32
    is_chosen, is_word = mask == 1, (labels >= 4) & (labels < 204)
    assert is_word.sum() == 40_000 and not is_chosen[~is_word].any()
    assert (ids == labels)[is_word & ~is_chosen].all()
    assert is_chosen.sum() / 40_000 == pytest.approx(0.2, abs=0.006)
    new, old = ids[is_chosen], labels[is_chosen]
    assert [(new == 3).mean(), (new == old).mean()] == pytest.approx([0.8, 0.1], abs=0.012)
    others = set(new[(new != 3) & (new != old)])
    assert len(others) > 180 and others <= set(range(4, 204))


@pytest.mark.parametrize("kind", ["sentencepiece", "wordpiece", "whitespace"])
def test_whole_words_are_chosen_together(tmp_path, small_model, kind):
    text, settings = "babamako su kolasu", {"type": kind}
    if kind == "sentencepiece":
        settings["model"] = small_model
    elif kind == "wordpiece":
        tokens = [
            "[PAD]",
            "[UNK]",
            "[CLS]",
            "[SEP]",
            "[MASK]",
            "a",
            "ba",
            "ko",
            "su",
            "##ba",
            "##ma",
            "##ko",
            "##la",
            "##su",
        ]
        settings["vocabulary"] = support.write_lines(tmp_path / "list", tokens)
    else:
        text, settings["undo"] = "ba@@ ba@@ ko su ko@@ su", "@@"
        settings["vocabulary"] = support.write_lines(
            tmp_path / "list", ["ba@@", "ko", "ko@@", "su", "<mask>"]
        )
    transform = {"type": "mask_tokens", "feature": "text", "rate": 0.4, "whole_words": True}
    transform |= {"mask_token": "<unk>"} if kind == "sentencepiece" else {}
    input_fn = tfseq.make_input_fn(
        config_of(tmp_path, {"tokenizer": settings}, [text] * 1000, [transform])
    )
    masks = input_fn.split.sample_table["text_loss_mask"].to_tensor().numpy()
    lengths = input_fn.encoders["text"].tokenizer.encode(text.split()).row_lengths().numpy()
    lengths = [3, 1, 2] if kind == "whitespace" else lengths
    patterns = {tuple(np.repeat(each, lengths)) for each in np.ndindex(2, 2, 2)}
    assert set(map(tuple, masks)) == patterns and max(lengths) > 1
    assert masks.mean() == pytest.approx(0.4, abs=0.04)


def test_text_steps_take_the_fields_of_a_template_and_masks_its_row(tmp_path, small_model):
    records = [{"a": a, "b": "ko ko"} for a in ("BA", "BA", "ko ko", "MA SU")]
    feature = {"tokenizer": {"type": "sentencepiece", "model": small_model}}
    transforms = ["copies", "duplicates", {"type": "case_noise", "feature": "a", "lower": 1}]
    transforms.append({"type": "mask_tokens", "feature": "text", "rate": 1, "mask_token": "<s>"})
    config = {
        "features": {"text": {**feature, "template": "{a}</s>{b}"}},
        "data": {"train": {"records": records, "transforms": transforms}},
    }
    input_fn = tfseq.make_input_fn(config)
    fields, tokenizer = support.rows_of(input_fn), input_fn.encoders["text"].tokenizer
    assert tokenizer.decode(fields["text_labels"]).numpy().tolist() == [b"ba ko ko", b"ma su ko ko"]
    is_chosen = fields["text_loss_mask"].values.numpy() == 1
    assert (is_chosen == (fields["text_labels"].values.numpy() != tokenizer.eos_id)).all()


def updates_of(input_fn, workers=1):
    """By position and index, each row's ids and masks, from all workers."""
    updates = collections.defaultdict(dict)
    for batch in support.batches_of_all(input_fn, workers):
        for side in ("source", "target"):
            assert batch[f"{side}_ids"].size <= 600 and batch[f"{side}_length"].max() <= 60
        masks = {**batch, "source_ids": batch["source_loss_mask"]}
        columns = [support.ids_by_index([batch], side) for side in ("source", "target")]
        columns.append(support.ids_by_index([masks], "source"))
        for index in columns[0]:
            updates[tuple(batch["position"].tolist())][index] = [each[index] for each in columns]
    return dict(updates)


@pytest.mark.slow
def test_with_everything_on_updates_repeat_anywhere_and_change_each_epoch(tmp_path, small_model):
    sources, targets = (support.sentences(400, seed, longest=12) for seed in (1, 2))
    feature = {"max_length": 60, "sampling": {"alpha": 0.1}}
    config = support.pair_config(
        tmp_path, small_model, sources * 2, targets * 2, feature, max_tokens=600, pool_size=300
    )
    held_out = support.write_lines(tmp_path / "held_out", sources[:20])
    config["data"]["eval"] = config["data"]["infer"] = {"files": {"source": held_out}}
    config["data"]["train"] = config["data"]["train"] | {
        "transforms": [
            {"type": "min_words", "min": 2},
            {"type": "length_ratio", "max": 3},
            *("copies", "duplicates", "in_eval"),
            {"type": "word_noise", "feature": "source", "drop": 0.1, "blank": 0.1, "shuffle": 3},
            {"type": "case_noise", "feature": "source", "title": 0.1},
            {"type": "mask_tokens", "feature": "source", "mask_token": "<unk>"},
        ]
    }
    input_fn = tfseq.make_input_fn(config, epochs=2)
    updates = updates_of(input_fn)
    assert updates_of(input_fn, workers=3) == updates
    start = list(updates)[len(updates) // 3]
    resumed = updates_of(tfseq.make_input_fn(config, epochs=2, start=start))
    assert list(resumed.items()) == list(updates.items())[len(updates) // 3 + 1 :]

    first, second = (
        {
            index: row
            for at, rows in updates.items()
            if at[0] == epoch
            for index, row in rows.items()
        }
        for epoch in (0, 1)
    )
    both = sorted(first.keys() & second.keys())
    for column in range(3):
        assert np.mean([first[i][column] != second[i][column] for i in both]) > 0.9
    tokenizer = input_fn.encoders["target"].tokenizer
    decoded = tokenizer.decode([first[index][1] for index in both]).numpy()
    assert [each.decode() for each in decoded] == [targets[index] for index in both]

    usual = tokenizer.encode(sources[:20]).to_list()
    for mode in ("eval", "infer"):
        assert support.rows_of(tfseq.make_input_fn(config, mode))["source_ids"].to_list() == usual
    held = [Column("source", "text")]
    served = Preprocessor(input_fn.config, input_fn.encoders, held)(
        {"source": tf.constant(sources[:1])}
    )
    assert served["source_ids"].numpy().tolist() == usual[:1]


def test_check_judges_the_vocabulary_without_sampling(tmp_path, small_model):
    feature = {
        "tokenizer": {"type": "sentencepiece", "model": small_model},
        "sampling": {"alpha": 0},
    }
    lines = support.sentences(100)
    found = report.check(tfseq.load_config(config_of(tmp_path, feature, lines, [])))
    lengths = tfseq.load_tokenizer(feature["tokenizer"]).encode(lines).row_lengths().numpy()
    train = found["splits"]["train"]
    assert train["features"]["text"]["lengths"]["mean"] == pytest.approx(lengths.mean())
    batches = train["batches"]
    assert batches["tokens_per_update"]["text"] * batches["updates_per_epoch"] > 1.2 * lengths.sum()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features.text.sampling": {"dropout": 0.1}}, "features.text.sampling .* unigram"),
        ({"features.text.sampling": {"alpha": 0.1, "dropout": 0.1}}, "either alpha"),
        (
            {
                "features.text.sampling": {"alpha": 0.1},
                "batching": {"max_tokens": 999, "max_tokens_per_device": 99},
            },
            "sampling makes lengths random",
        ),
        (
            {
                "features.text.template": "ko {text}",
                "features.text.train_on": "text",
                "data.train.transforms": [{"type": "mask_tokens", "feature": "text"}],
            },
            "mask_tokens and train_on",
        ),
        ({"data.train.transforms": [{"type": "word_noise", "feature": "text"}]}, "does nothing"),
        (
            {"data.eval.transforms": [{"type": "word_noise", "feature": "text", "drop": 0.1}]},
            "only for data.train",
        ),
        (
            {
                "data.train.transforms": [
                    {"type": "case_noise", "feature": "text", "upper": 1, "lower": 1}
                ]
            },
            "1 at most",
        ),
        (
            {
                "data.train.transforms": [
                    {"type": "mask_tokens", "feature": "text", "mask_token": "[M]"}
                ]
            },
            r"finds no \[M\]",
        ),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, small_model, changes, message):
    feature = {"tokenizer": {"type": "sentencepiece", "model": small_model}}
    with pytest.raises(tfseq.Error, match=message):
        tfseq.make_input_fn(tfseq.load_config(config_of(tmp_path, feature, ["ba"], []), changes))
