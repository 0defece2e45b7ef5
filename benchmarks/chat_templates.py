"""Holds chats with a Jinja template against `transformers`, and their masks against TRL.

usage: python -m benchmarks.chat_templates CHATS TEMPLATES FOLDER SMOLLM2

CHATS has LLaMA-Factory's demo files, and TEMPLATES has TRL's templates. FOLDER keeps the data and
TRL's environment. SMOLLM2 is that tokenizer's folder, to which each template's special tokens are
added. It fails if any text, id or prompt differs.
"""

import argparse
import collections
import pathlib
import re
import shutil
import sys

import tokenizers

import tfseq
from benchmarks.fine_tuning import run, written
from benchmarks.workspace import python_of
from tests.rows.templates import jinja_reference as reference


def tokenizer_for(template, model, folder):
    folder.mkdir(exist_ok=True)
    shutil.copyfile(model / "tokenizer_config.json", folder / "tokenizer_config.json")
    tokenizer = tokenizers.Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.add_special_tokens(reference.special_tokens_in(template.read_text()))
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


def own_rows(template, model, path):
    """By index, the ids and the mask of each row; and why the other chats are refused."""
    tokenizer = {"type": "huggingface", "model": str(model)}
    feature = {"tokenizer": tokenizer, "template": str(template), "train_on": "assistant"}
    config = {
        "features": {"messages": feature},
        "data": {"train": {"path": path, "on_error": "skip"}},
        "batching": {"max_sentences": 16},
    }
    input_fn, rows = tfseq.make_input_fn(config, epochs=1), collections.defaultdict(dict)
    for batch in input_fn.numpy():
        keys = "index", "piece", "messages_length", "messages_ids", "messages_loss_mask"
        for index, piece, length, ids, mask in zip(*map(batch.get, keys), strict=True):
            rows[index][piece] = ids[:length].tolist(), mask[:length].astype(int).tolist()
    faults = (input_fn.locate(each).fault for each in range(input_fn.split.sizes[0]))
    causes = collections.Counter(re.sub(r"\d+", "N", each)[:90] for each in faults if each)
    return {index: [own[at] for at in sorted(own)] for index, own in rows.items()}, causes


def compare(rows, theirs, tokenizer, counts, masks):
    def decoded(ids):
        return tokenizer.decode(ids, skip_special_tokens=False)

    prompts = [
        decoded(ids[:at])
        for ids, mask in rows
        for at in range(1, len(mask))
        if mask[at] > mask[at - 1]
    ]
    counts.update(chats=1, turns=len(prompts), rows=len(rows))
    # A token that reaches from the prompt into the answer is trained on.
    expected = theirs["prompts"]
    if [*map(str.rstrip, prompts)] != [*map(str.rstrip, expected)]:
        counts["wrong prompts"] += 1
    counts["joined spaces"] += sum(a != b for a, b in zip(prompts, expected, strict=False))
    for ids, mask in rows:
        start = max(at for at in range(1, len(mask)) if mask[at] > mask[at - 1])
        turn = prompts.index(decoded(ids[:start]))
        # Then no text of the template has the answer after its own prompt.
        if not theirs["texts"][turn].startswith(expected[turn]):
            counts["rows joined from prompt and answer"] += 1
        else:
            counts["wrong ids"] += ids != theirs["ids"][turn]
    (ids, mask), (their_ids, their_mask) = rows[-1], theirs["trl"]
    if len(rows) == 1 and ids == their_ids:
        counts["compared with TRL"] += 1
        for id_, one, other in zip(ids, mask, their_mask, strict=True):
            if one != other:
                masks[f"only {'TRL' if other else 'tfseq'} trains on {decoded([id_])!r}"] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("chats", "templates", "folder", "model"):
        parser.add_argument(name, type=lambda path: pathlib.Path(path).resolve())
    parser.add_argument("--only", nargs="+", default=reference.TEMPLATES)
    arguments = parser.parse_args()
    folder, records = arguments.folder, reference.shared_records(arguments.chats)
    folder.mkdir(parents=True, exist_ok=True)
    trl, path, wrong = python_of("trl", folder), written(folder / "shared.jsonl", records), 0
    for name in arguments.only:
        template, model = arguments.templates / f"{name}.jinja", folder / name
        tokenizer = tokenizer_for(template, arguments.model, model)
        job = {
            "work": "served",
            "path": written(model / "chats.jsonl", (reference.as_openai(x, name) for x in records)),
            "tokenizer": str(model),
            "template": str(template),
            "marked": str(template.with_stem(f"{name}_training")),
            "today": reference.TODAY.isoformat(),
        }
        (expected,), *_ = run(trl, "run_trl.py", [job])
        counts, masks = collections.Counter(), collections.Counter()
        try:
            rows, causes = own_rows(template, model, path)
        except tfseq.Error as error:
            rows, causes = {}, {str(error): len(records)}
        for index, own in rows.items():
            if expected[index]:
                compare(own, expected[index], tokenizer, counts, masks)
            else:
                counts["refused by transformers alone"] += 1
        print(f"{name}: transformers takes {sum(map(bool, expected))}; {dict(+counts)}")
        for what, count in (*masks.most_common(4), *causes.items()):
            print(f"  {count:,}: {what}", flush=True)
        wrong += counts["wrong prompts"] + counts["wrong ids"]
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
