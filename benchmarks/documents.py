"""Long documents: the Python files of this environment, with GPT-2's tokenizer.

    python benchmarks/documents.py news.de news.en

  training   Split and packed at 2,048: the rate, the start and the memory, online and prepared.
  shuffle    From how many equal parts of the corpus an update of a million tokens comes.
  preparing  `tfseq prepare` on 1 GB of them, beside `tokenizers` 1.x alone and in `datasets.map`.

With --release COMMIT, that commit's tfseq takes its turn too.
"""

import itertools
import json
import os
import pathlib
import subprocess
import sys

import numpy as np
import workspace
from compare import run_suites
from rounds import lasting, medians, print_table

from tfseq.tokenizers.huggingface.files import locate

DOCUMENTS, LARGEST_BYTES, CORPUS_BYTES, SECONDS = 12_000, 2**19, 10**9, 10
PARTS = 256
MODEL = "hf://openai-community/gpt2"


def source_code():
    for path in sorted(pathlib.Path(sys.prefix).rglob("*.py")):
        if path.is_file() and 0 < path.stat().st_size < LARGEST_BYTES:
            yield f"{json.dumps({'text': path.read_text(errors='replace')})}\n".encode()


def corpus_of(space, name, lines):
    if not (path := space.folder / f"{name}.jsonl").exists():
        path.write_bytes(b"".join(lines()))
        os.sync()
    return [path, path]


def _code(space):
    return corpus_of(space, "code", lambda: itertools.islice(source_code(), DOCUMENTS))


def runner(arguments, **shared):
    """Gives the fields of a run of each tfseq, by the end of that run's name."""
    releases = {"": {}} | (
        {f", {arguments.release}": {"release": arguments.release}} if arguments.release else {}
    )

    def runs(name, store, options, **fields):
        options = {"model": locate(MODEL, None)["model"], **options}
        return {
            name + suffix: {
                "contestant": "documents",
                "store": store + suffix.replace(", ", "-"),
                "options": options,
                **own,
                **fields,
                **shared,
            }
            for suffix, own in releases.items()
        }

    return runs


def training(space, arguments):
    corpus = _code(space)
    runs = runner(arguments, corpus=corpus)
    for fields in (
        runs("", "code-ids", {"prepare": True}) | runs("_", "code", {}, most_batches=1)
    ).values():
        space.measure(**fields)
    idle = space.measure(**runs("", "code", {"idle": True})[""])["memory"]
    timed = runs("Online", "code", {}, **lasting(2 * SECONDS))
    timed |= runs("Prepared", "code-ids", {}, **lasting(SECONDS))
    timed |= runs("Prepared, one of 64 workers", "code-ids", {"workers": 64}, **lasting(SECONDS))
    rows = [
        [
            name,
            f"{x['pairs/s'] / 1e6:.1f}",
            f"{x['spread']:.0%}",
            f"{x['first']:.1f}",
            f"{x['memory'] - idle:.2f}",
        ]
        for name, x in medians(space, timed, arguments.rounds).items()
    ]
    print(f"{corpus[0].stat().st_size / 1e6:.0f} MB. TensorFlow alone takes {idle:.2f} GB.")
    print_table(["", "Million tokens/s", "Spread", "First batch, s", "GB above that"], rows)


def shuffle(space, arguments):
    sys.path.append(str(workspace.CONTESTANTS))
    import measure
    import run_documents

    options = {"model": locate(MODEL, None)["model"], "workers": 64}
    job = measure.Job(**space.job(corpus=_code(space), store="code-ids", options=options))
    batches = run_documents.make_input_fn(run_documents.config_of(job))().take(40)
    updates = [np.unique(each["index"])[1:] for each in batches.as_numpy_iterator()]
    draws = [
        np.random.default_rng(at).permutation(DOCUMENTS)[: len(x)] for at, x in enumerate(updates)
    ]
    parts = (np.mean([len({*(x * PARTS // DOCUMENTS)}) for x in own]) for own in (updates, draws))
    row = [f"{each:.0f}" for each in (np.mean([*map(len, updates)]), *parts)]
    print_table(["Documents in an update", f"Parts of {PARTS}", "In a true shuffle"], [row])


def preparing(space, arguments):
    def repeated():
        lines = list(source_code())
        count = np.cumsum([len(x) for x in lines * 100]).searchsorted(CORPUS_BYTES)
        return itertools.islice(itertools.cycle(lines), int(count))

    corpus, newest = corpus_of(space, "much-code", repeated), space.folder / "tokenizers"
    if not newest.exists():
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", newest]
        subprocess.run([*install, workspace.NEWEST_TOKENIZERS], check=True)
    options = {"model": locate(MODEL, None)["model"]}
    peer = {"contestant": "mapping", "corpus": corpus, "store": "much-code"}
    runs = {
        "`tokenizers` alone": peer | {"options": options},
        "`datasets.map`": peer | {"options": options | {"processes": None}},
        "`datasets.map`, a process a core": peer
        | {"options": options | {"processes": os.cpu_count()}},
        **runner(arguments, corpus=corpus, modules=newest)("tfseq", "much-code", {"prepare": True}),
    }
    seconds, tokens = {name: [] for name in runs}, 0
    for _, (name, fields) in itertools.product(range(arguments.rounds), runs.items()):
        space.clear(fields["store"])
        os.sync()
        found = space.measure(**fields)
        print(name, found, file=sys.stderr)
        seconds[name].append(found["seconds"])
        tokens = found.get("tokens", tokens)
    rows = [
        [
            name,
            f"{np.median(x):.1f}",
            f"{np.ptp(x) / np.median(x):.0%}",
            f"{tokens / np.median(x) / 1e6:.1f}",
        ]
        for name, x in seconds.items()
    ]
    print(f"{tokens:,} tokens.")
    print_table(["", "Seconds", "Spread", "Million tokens/s"], rows)


if __name__ == "__main__":
    run_suites(
        __doc__, {each.__name__: each for each in (training, shuffle, preparing)}, "--release"
    )
