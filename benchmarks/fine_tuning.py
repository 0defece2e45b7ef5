"""Holds prompts and chats against `transformers` and TRL, and times them side by side.

usage: python -m benchmarks.fine_tuning speed GSM8K FOLDER GPT2
       python -m benchmarks.fine_tuning speed GSM8K FOLDER SMOLLM2 --chats
       python -m benchmarks.fine_tuning same GSM8K FOLDER KIND=TOKENIZER [KIND=TOKENIZER ...]

FOLDER keeps the data and TRL's environment. A tokenizer is a folder with a tokenizer.json and its
config. A KIND is gpt2, smollm2, llama3 or mistral. `same` fails if any id differs.
"""

import argparse
import collections
import json
import os
import pathlib
import random
import re
import resource
import statistics
import subprocess
import sys
import time

from benchmarks.workspace import CONTESTANTS, python_of

ROWS, LENGTH = 8, 1024
SMOLLM_SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
# By kind: its EOS, whether `transformers` adds a BOS, and tfseq's keys for its chats.
KINDS = {
    "gpt2": ("<|endoftext|>", False, None),
    "smollm2": ("<|im_end|>", False, {"template": "chatml", "system": SMOLLM_SYSTEM}),
    "llama3": ("<|eot_id|>", True, {"template": "llama3"}),
    "mistral": (
        "</s>",
        True,
        {"template": {"user": " [INST] {content} [/INST]", "assistant": " {content}</s>"}},
    ),
}


def written(path, records):
    path.write_text("".join(f"{json.dumps(each)}\n" for each in records))
    return str(path)


def as_prompt(problem):
    return {
        "prompt": f"Question: {problem['question']}\nAnswer:",
        "completion": f" {problem['answer']}",
    }


def as_chats(problems):
    """Every other chat has a second round."""

    def turns(problem):
        return [
            {"role": role, "content": problem[key]}
            for role, key in (("user", "question"), ("assistant", "answer"))
        ]

    for number, problem in enumerate(problems):
        yield {"messages": turns(problem) + turns(problems[number - 1]) * (number % 2)}


def run(python, script, jobs):
    """The results of a contestant's new process, and the wall and CPU seconds of all of it."""

    def clocks():
        return time.time(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = clocks()
    done = subprocess.run([python, CONTESTANTS / script, json.dumps(jobs)], capture_output=True)
    if done.returncode:
        sys.exit(f"{script} failed:\n{done.stderr.decode()}")
    spent = [now - then for now, then in zip(clocks(), before, strict=True)]
    return json.loads(done.stdout.splitlines()[-1]), *spent


def synthetic(problems, count):
    """Distinct problems: each is a real one with all its numbers drawn anew."""
    rng, found = random.Random(0), {}

    def redrawn(text):
        return re.sub(r"\d+", lambda each: str(rng.randrange(10 ** (len(each[0]) + 1))), text)

    while len(found) < count:
        problem = {key: redrawn(text) for key, text in rng.choice(problems).items()}
        found[problem["question"]] = problem
    return found.values()


def speed(problems, folder, trl, arguments):
    drawn, kind = (
        list(synthetic(problems, arguments.count)),
        "smollm2" if arguments.chats else "gpt2",
    )
    path = written(
        folder / "synthetic.jsonl", as_chats(drawn) if arguments.chats else map(as_prompt, drawn)
    )
    job = {"work": "epoch", "path": path, "rows": ROWS, "length": LENGTH}
    job |= {
        "tokenizer": arguments.tokenizers[0],
        "eos": KINDS[kind][0],
        "chat": arguments.chats and kind,
    }
    contestants = {
        "tfseq": (sys.executable, "run_packed_prompts.py", [job]),
        "TRL, a process a core": (trl, "run_trl.py", [job | {"processes": os.cpu_count()}]),
    }
    if arguments.one_process:
        contestants["TRL, one process"] = trl, "run_trl.py", [job | {"processes": None}]
    runs = collections.defaultdict(list)
    for _ in range(arguments.rounds):
        for name, contestant in contestants.items():
            (result,), whole, cpu = run(*contestant)
            runs[name].append([result.pop("seconds"), whole, cpu, *result.values()])
            print(name, runs[name][-1], file=sys.stderr)
    print("| | Seconds | With imports | CPU seconds | Batches | Tokens trained on | Peak MB |")
    print("|---" * 7 + "|")
    for name, figures in runs.items():
        medians = [statistics.median(column) for column in zip(*figures, strict=True)]
        cells = [*(f"{n:.1f}" for n in medians[:3]), *(f"{n:,.0f}" for n in medians[3:])]
        print(f"| {name} | {' | '.join(cells)} |")


def same(problems, folder, trl, arguments):
    # Imported here, so that `speed` does not share its memory and cores with TensorFlow.
    import tfseq
    from tests.rows.templates.reference import rows_of

    chat_path = written(folder / "chats.jsonl", as_chats(problems))
    prompt_path = written(folder / "prompts.jsonl", map(as_prompt, problems))
    prompt = {
        "template": "Question: {question}\nAnswer: {answer}",
        "train_on": "answer",
        "eos": True,
    }
    cases = {}
    for kind, model in (each.split("=", 1) for each in arguments.tokenizers):
        eos, bos, chat = KINDS[kind]
        job = {"work": "rows", "tokenizer": model, "eos": eos}
        shared = {"tokenizer": {"type": "huggingface", "model": model, "eos_token": eos}}
        own = {**shared, **prompt, "bos": bos}
        cases[f"{kind}, prompts"] = job | {"path": prompt_path}, own, arguments.gsm8k
        if chat:
            own = {**shared, **chat, "bos": bos, "train_on": "assistant"}
            cases[f"{kind}, chats"] = job | {"path": chat_path, "chat": kind}, own, chat_path
    references, *_ = run(trl, "run_trl.py", [job for job, *_ in cases.values()])

    def own_rows(feature, path, mode, *keys):
        config = {"features": {"messages": feature}, "data": {mode: {"path": path}}}
        input_fn = tfseq.make_input_fn(config, mode)
        rows = rows_of(input_fn().as_numpy_iterator(), *keys, feature="messages")
        return rows.values(), input_fn.encoders["messages"].tokenizer

    wrong = 0
    for (name, (job, feature, path)), expected in zip(cases.items(), references, strict=True):
        rows, tokenizer = own_rows(feature, path, "eval", "messages_ids", "messages_loss_mask")
        counts, tokens = collections.Counter(ids=0, masks=0), collections.Counter()
        for (ids, mask), theirs in zip(rows, expected, strict=True):
            counts.update(ids=ids != theirs["ids"], masks=mask != theirs["mask"])
            marks = zip(ids, mask, theirs["mask"], strict=False)
            tokens.update(
                (id_, "TRL" if other else "tfseq") for id_, one, other in marks if one != other
            )
        if "chat" in job:
            rows, _ = own_rows(feature, path, "infer", "messages_ids")
            pairs = zip(rows, expected, strict=True)
            counts["prompts"] = sum(ids != theirs["prompt"] for (ids,), theirs in pairs)
        print(f"{name}: of {len(expected):,}, these differ: {dict(counts)}", flush=True)
        for (id_, who), count in tokens.most_common(5):
            print(f"  only {who} trains on id {id_}, {tokenizer.decode([[id_]])[0]}: {count:,}")
        wrong += counts["ids"] + counts["prompts"]
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", choices=["speed", "same"])
    parser.add_argument("gsm8k")
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("tokenizers", nargs="+")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--chats", action="store_true", help="time chats, and not prompts")
    parser.add_argument("--one_process", action="store_true", help="also TRL with its default")
    parser.add_argument("--trl_python", help="a Python that has TRL, instead of a new environment")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    problems = list(map(json.loads, pathlib.Path(arguments.gsm8k).read_bytes().splitlines()))
    trl = arguments.trl_python or python_of("trl", arguments.folder)
    work = {"speed": speed, "same": same}[arguments.work]
    sys.exit(bool(work(problems, arguments.folder.resolve(), trl, arguments)))


if __name__ == "__main__":
    main()
