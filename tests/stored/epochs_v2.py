"""Synthetic corpora and configs whose whole epochs `v2/epochs.json` pins.

This file is part of what is pinned, and uses only the public API. To pin a further case, add it
and run `python -m tests.stored.epochs_v2` with commit d7cd784's `tfseq` first on the import path.
It never replaces a digest.
"""

import json
import pathlib
import tempfile

import tfseq
from tests.stored import epochs
from tests.stored.epochs import WORDS, lines

STORED = pathlib.Path(__file__).parent / "v2"
DIGESTS = STORED / "epochs.json"
TAGS = ["O", "B", "I"]


def chats(count):
    contents = iter(lines(6 * count, 11, 7, 1))
    for number in range(count):
        roles = ["system"] * (number % 3 == 0) + ["user", "assistant"] * (1 + number % 2)
        yield {"messages": [{"role": role, "content": next(contents)} for role in roles]}


def tagged(count):
    for line in lines(count, 12, 14, 1):
        words = line.split()
        yield {"text": words, "tags": [TAGS[WORDS.index(word) % 3] for word in words]}


def nested(count):
    for line in lines(count, 17, 5, 1):
        numbers = [WORDS.index(word) for word in line.split()]
        yield {"ids": [list(range(1, 2 + number % 6)) for number in numbers]}


def write_corpora(folder):
    asked = zip(lines(900, 13, 9, 1), lines(900, 14, 14, 1), strict=True)
    records = {
        "prompts.jsonl": [{"question": question, "answer": answer} for question, answer in asked],
        "chats.jsonl": chats(700),
        "tagged.jsonl": tagged(900),
        "nested.jsonl": nested(700),
    }
    files = {
        "words.txt": ["<blank>", "<s>", "</s>", *WORDS],
        "pieces.txt": ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS],
        "a.source": lines(1500, 1, 22),
        "a.target": lines(1500, 2, 22),
        "b.source": lines(300, 3, 2, 1),
        "b.target": lines(300, 4, 1, 1),
        "dev.source": lines(40, 15, 1, 1),
        "dev.target": lines(40, 16, 1, 1),
        "documents.txt": lines(900, 5, 70),
        **{name: map(json.dumps, content) for name, content in records.items()},
    }
    for name, content in files.items():
        (folder / name).write_text("".join(f"{line}\n" for line in content))


def cases(folder):
    """By name, the config and the number of workers."""
    word = {"tokenizer": {"type": "whitespace", "vocabulary": str(folder / "words.txt")}}
    piece = {"tokenizer": {"type": "wordpiece", "vocabulary": str(folder / "pieces.txt")}}
    unigram, bpe = (
        {"tokenizer": {"type": "sentencepiece", "model": str(STORED / f"{kind}.model")}}
        for kind in ("unigram", "bpe")
    )
    a, b, dev = (
        {"files": {side: str(folder / f"{name}.{side}") for side in ("source", "target")}}
        for name in ("a", "b", "dev")
    )

    def config(features, train, **batching):
        return {
            "seed": 5,
            "features": features,
            "data": {"train": train},
            "batching": {"max_tokens": 640, "pool_size": 400, **batching},
        }

    def pairs(train, source=word, target=word, **batching):
        features = {
            "source": {**source, "max_length": 40},
            "target": {"max_length": 40, "eos": True, **target},
        }
        return config(features, train, **batching)

    def documents(feature, transforms=(), **batching):
        train = {"files": {"text": str(folder / "documents.txt")}, "transforms": list(transforms)}
        return config({"text": {**piece, "max_length": 32, **feature}}, train, **batching)

    def prompts(feature, **batching):
        train = {"path": str(folder / "prompts.jsonl")}
        return config({"text": {**piece, **feature}}, train, **batching)

    def chat(feature, transforms=(), **batching):
        roles = {"system": "{content}[SEP]", "user": "ba {content}[SEP]"}
        template = {**roles, "assistant": "bo {content}[SEP]"}
        messages = {**piece, "template": template, "train_on": "assistant", **feature}
        train = {"path": str(folder / "chats.jsonl"), "transforms": list(transforms)}
        return config({"messages": messages}, train, **batching)

    def tags(feature, **batching):
        features = {
            "text": {**unigram, "bos": True, **feature},
            "tags": {"type": "tags", "of": "text", "names": "auto"},
        }
        return config(features, {"path": str(folder / "tagged.jsonl")}, **batching)

    weighted = {"corpora": [{**a, "weight": 1}, {**b, "weight": 2}]}
    noise = [
        {"type": "word_noise", "feature": "source", "drop": 0.1, "blank": 0.1, "shuffle": 2},
        {"type": "case_noise", "feature": ["source", "target"], "upper": 0.1},
    ]
    filters = ["copies", "duplicates", "in_eval", {"type": "length_ratio", "max": 4}]
    cleaned = {
        "corpora": [{**a, "transforms": [{"type": "min_words", "min": 2}]}, b],
        "transforms": [*filters, *noise],
    }
    filtered = pairs(cleaned, method="sorted")
    filtered["data"]["eval"] = dev
    by_language = [{**b, "constants": {"tag": tag}} for tag in ("ba", "bo")]
    longer = {"files": {side: [b["files"][side], dev["files"][side]] for side in b["files"]}}
    overlapping = [by_language[0], by_language[1] | longer]
    tagged_source = {**word, "template": "{tag} {source}"}
    masks = [{"type": "mask_tokens", "feature": "text", "whole_words": True}]
    answered = {"template": "{question} ba {answer}", "train_on": "answer", "eos": True}
    bert_pair = {"template": "[CLS]{question}[SEP]{answer}[SEP]"}
    truncated = {"max_length": 16, "overflow": "truncate"}
    split = {"max_length": 16, "overflow": "split"}
    nested_ids = {"ids": {"type": "ids", "rank": 2}}
    alone = {
        "weights": pairs(weighted),
        "temperature": pairs({"corpora": [a, b], "temperature": 5}, method="packed"),
        "filters_and_noise": filtered,
        "constants": pairs({"corpora": by_language}, tagged_source),
        "sampling": pairs(
            a, {**unigram, "sampling": {"alpha": 0.3}}, {**bpe, "sampling": {"dropout": 0.2}}
        ),
        "nbest": pairs(b, {**unigram, "sampling": {"alpha": 0.3, "nbest_size": 4}}),
        "masks": documents({"bos": True, "eos": True, **split}, masks, method="packed"),
        "template": prompts({**answered, "max_length": 20}, method="packed"),
        "truncated_pair": prompts({**bert_pair, **truncated}),
        "chat": chat({"max_length": 32, "system": "da du"}, method="sorted"),
        "tags": tags({"eos": True, "max_length": 24}),
        "split_tags": tags(split, method="packed"),
        "split_documents": documents(split, method="packed"),
        # The rows of these were wrong in d7cd784.
        "split_with_ends": documents({**unigram, "eos": True, **split}, method="packed"),
        "truncated_target": pairs(a, target={**word, **truncated}),
        "truncated_answer": prompts({**answered, **truncated}),
        "split_answer": prompts({**answered, **split}),
        "truncated_chat": chat(truncated),
        "doubled_marks": prompts({**bert_pair, "bos": True, "eos": True}),
        "words_of_chats": chat({}, [{"type": "min_words", "min": 3}]),
        "duplicates_by_language": pairs(
            {"corpora": overlapping, "transforms": ["duplicates"]}, tagged_source, max_tokens=128
        ),
        "nested_ids": config(nested_ids, {"path": str(folder / "nested.jsonl")}, max_tokens=128),
        "packed_fixed_shapes": documents({}, method="packed", fixed_shapes=1, max_tokens=384),
    }
    return {
        **{name: (each, 1) for name, each in alone.items()},
        "three_workers": (pairs(weighted, max_tokens_per_device=100), 3),
    }


def pin_new_cases(folder):
    pinned = json.loads(DIGESTS.read_text()) if DIGESTS.exists() else {}
    write_corpora(folder)
    for name, (config, workers) in cases(folder).items():
        if name not in pinned:
            batches = tfseq.make_input_fn(config, epochs=2)().as_numpy_iterator()
            # The second update of the second pool, or of the second epoch.
            batch = next(b for b in batches if b["position"][:2].any() and b["position"][2] == 2)
            start, keys = batch["position"].tolist(), sorted(batch)
            found = epochs.digest(config, workers, start, keys)
            pinned[name] = {"start": start, "keys": keys, **found}
            rows = (f"  {json.dumps(key)}: {json.dumps(case)}" for key, case in pinned.items())
            DIGESTS.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        pin_new_cases(pathlib.Path(scratch))
