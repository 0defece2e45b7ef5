"""Synthetic questions, and what Hugging Face's `tokenizers` makes of them."""

import json
import pathlib
import random
import re
import string

import numpy as np
import tokenizers

from tests import support

SYLLABLES = [consonant + vowel for consonant in "bdgklmnrstß" for vowel in "aeiouä"]
TOKENS = ["[UNK]", "[CLS]", "[PAD]", "[SEP]", "[MASK]", *string.punctuation, *SYLLABLES]
TOKENS += [f"##{syllable}" for syllable in SYLLABLES]
PAD = TOKENS.index("[PAD]")
WINDOW_KEYS = ("input_ids", "token_type_ids", "offsets", "start_positions", "end_positions")


def record(id_, question, context, *answers):
    """Hugging Face's layout. An answer is its first occurrence, or a (start, end)."""
    spans = [
        (context.index(each), context.index(each) + len(each)) if isinstance(each, str) else each
        for each in answers
    ]
    texts, starts = [context[start:end] for start, end in spans], [start for start, _ in spans]
    answers = {"text": texts, "answer_start": starts}
    return {"id": id_, "question": question, "context": context, "answers": answers}


def synthetic(count, seed=0, longest=40, answer_words=6):
    """Two questions on each context. Every fifth has no answer."""
    rng, records = random.Random(seed), []
    contexts = support.sentences(count, seed, longest)
    for number, question in enumerate(support.sentences(count, seed + 1, longest=5)):
        context = contexts[number // 2].replace("a ", "a, ").replace("o ", "o \n ")
        words = [found.span() for found in re.finditer(r"\w+", context)]
        chosen = words[rng.randrange(len(words)) :][: rng.randint(1, answer_words)]
        answers = [(chosen[0][0], chosen[-1][1])] * (number % 5 != 4)
        records.append(record(f"q{number}", f"{question}?", context, *answers))
    return records


def write_jsonl(path, records):
    return support.write_lines(path, (json.dumps(each, ensure_ascii=False) for each in records))


def config(folder, records, tokenizer=None, features=None, windows=None, **batching):
    """A qa config whose three splits are all these records."""
    vocabulary = support.write_lines(folder / "vocab.txt", TOKENS)
    tokenizer = tokenizer or {"type": "wordpiece", "vocabulary": vocabulary}
    path = write_jsonl(folder / "questions.jsonl", records)
    return {
        "task": "qa",
        "features": {
            "question": {"tokenizer": tokenizer, "max_length": 8},
            "context": {"tokenizer": tokenizer},
            **(features or {}),
        },
        "data": {mode: {"path": path} for mode in ("train", "eval", "infer")},
        "windows": {"length": 32, "overlap": 6, **(windows or {})},
        "batching": batching or {"max_tokens": 512},
    }


def windows_of(batches, keys=WINDOW_KEYS):
    """Each real window's fields as lists without padding, by (index, window), in either layout."""
    found = {}
    for batch in batches:
        for place in map(tuple, np.argwhere(batch["attention_mask"][..., 0])):
            length = batch["attention_mask"][place].sum()
            key = int(batch["index"][place[0]]), int(batch["window"][place])
            assert key not in found
            fields = {name: batch[name][place] for name in keys}
            found[key] = {
                name: (value[:length] if value.ndim else value).tolist()
                for name, value in fields.items()
            }
    return found


def reference_windows(records, vocabulary, length, overlap, question_length):
    """As `windows_of`, by `tokenizers` and plain Python, for a vocab.txt or a tokenizer.json."""
    if not vocabulary.endswith(".json"):
        spec = tokenizers.BertWordPieceTokenizer.from_file(vocabulary, lowercase=False).to_str()
    else:
        spec = pathlib.Path(vocabulary).read_text(encoding="utf-8")
    whole, cutting = (tokenizers.Tokenizer.from_str(spec) for _ in range(2))
    whole.post_processor = None
    cutting.enable_truncation(length, stride=overlap, strategy="only_second")
    found, probe = {}, cutting.encode("ba", "ba")
    for index, each in enumerate(records):
        asked, context = (whole.encode(each[side]) for side in ("question", "context"))
        asked.truncate(question_length)
        _update(asked, overflowing=[])
        # Later windows keep the type ids that they come with, whatever the post-processor says.
        _update(context, type_ids=[probe.type_ids[probe.sequence_ids.index(1)]] * len(context))
        first = cutting.post_process(asked, context)
        tokens = context.offsets
        run, passed = answer_tokens(each, tokens), 0
        for number, window in enumerate([first, *first.overflowing]):
            inside = [side == 1 for side in window.sequence_ids]
            holds = run and passed <= run[0] and run[-1] < passed + sum(inside)
            shift = inside.index(True) - passed if holds else 0
            found[index, number] = {
                "input_ids": window.ids,
                "token_type_ids": window.type_ids,
                "offsets": [
                    list(span) if is_context else [-1, -1]
                    for span, is_context in zip(window.offsets, inside, strict=True)
                ],
                "start_positions": run[0] + shift if holds else 0,
                "end_positions": run[-1] + shift if holds else 0,
            }
            passed += sum(inside) - overlap
    return found


def _update(encoding, **fields):
    encoding.__setstate__(json.dumps(json.loads(encoding.__getstate__()) | fields).encode())


def answer_tokens(record, offsets):
    """The places of the tokens that hold a character of the first answer."""
    for text, first in zip(*record["answers"].values(), strict=True):
        characters = {first + place for place, each in enumerate(text) if not each.isspace()}
        near = [n for n, (a, b) in enumerate(offsets) if first < b and a < first + len(text)]
        return [place for place in near if characters & set(range(*offsets[place]))]
    return []


def from_squad(path):
    return [
        record(
            qa["id"],
            qa["question"],
            paragraph["context"],
            *((a["answer_start"], a["answer_start"] + len(a["text"])) for a in qa["answers"]),
        )
        for article in json.loads(path.read_bytes())["data"]
        for paragraph in article["paragraphs"]
        for qa in paragraph["qas"]
    ]


def as_squad(records):
    def paragraph(each):
        pairs = zip(*each["answers"].values(), strict=True)
        qa = {key: value for key, value in each.items() if key != "context"}
        qa["answers"] = [{"text": text, "answer_start": start} for text, start in pairs]
        return {"context": each["context"], "qas": [qa]}

    return {
        "version": "v2.0",
        "data": [{"title": "T", "paragraphs": list(map(paragraph, records))}],
    }
