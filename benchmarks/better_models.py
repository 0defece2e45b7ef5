"""Trains small German-English models with and without some features, and prints their BLEU.

    python benchmarks/better_models.py multi30k runs/better

Each run takes about five minutes of one core. Finished runs are kept, and not repeated.
"""

import argparse
import gzip
import json
import os
import pathlib
import random
import subprocess
import sys

SIDES = {"source": "de", "target": "en"}
FILTERS = ["copies", {"type": "length_ratio", "max": 1.5}]
# By run: the corpus, the features' sampling, and the transforms.
RUNS = {
    "small": ("small", None, []),
    "small-alpha-0.5": ("small", {"alpha": 0.5}, []),
    "dirty": ("dirty", None, []),
    "dirty-filtered": ("dirty", None, FILTERS),
    "mixed": ("noisy", None, []),
    "mixed-then-clean": ("noisy", None, []),
    "third": ("third", None, []),
    "third-back-translated": ("third", None, []),
}
# The first lasts about 2,000 of the 2,500 updates.
PHASES = [{"until": {"examples": 150_000}}, {"corpora": ["clean"]}]
ONE_THREAD = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1", "OMP_NUM_THREADS": "1"}


def bad_pairs(pairs):
    """One for each pair, in turn: a copy, a misaligned pair, and a target cut at a random word."""
    chance = random.Random(1)
    for number, (source, target) in enumerate(pairs):
        if number % 3 == 0:
            yield source, source
        elif number % 3 == 1:
            yield source, chance.choice(pairs)[1]
        else:
            words = target.split()
            yield source, " ".join(words[: chance.randrange(1, len(words))])


def write_corpora(multi30k, folder):
    sides = [
        gzip.decompress((multi30k / f"train.{language}.gz").read_bytes()).decode().split("\n")[:-1]
        for language in SIDES.values()
    ]
    pairs = list(zip(*sides, strict=True))
    corpora = {"small": random.Random(1).sample(pairs, 5000), "dirty": [*pairs, *bad_pairs(pairs)]}
    # Without the copies, which alone would ruin a model.
    corpora |= {"clean": pairs, "noisy": [each for each in bad_pairs(pairs) if each[0] != each[1]]}
    corpora |= {"third": pairs[::3], "rest": pairs[1::3] + pairs[2::3]}
    for name, corpus in corpora.items():
        for language, lines in zip(SIDES.values(), zip(*corpus, strict=True), strict=True):
            if not (path := folder / f"{name}.{language}").exists():
                path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def config_of(multi30k, corpus, sampling, transforms):
    text = {"tokenizer": {"type": "sentencepiece", "model": f"{corpus}.model"}, "max_length": 150}
    text |= {"sampling": sampling} if sampling else {}
    train = {side: f"{corpus}.{language}" for side, language in SIDES.items()}
    held_out = {side: str(multi30k / f"val.{language}.gz") for side, language in SIDES.items()}
    return {
        "task": "translation",
        "seed": 1,
        "features": {"source": text, "target": {**text, "eos": True}},
        "data": {"train": {"files": train, "transforms": transforms}, "eval": {"files": held_out}},
        "batching": {"method": "sorted", "max_tokens": 1536},
        "model": {"layers": 2, "width": 96, "feed_forward": 256, "heads": 4, "dropout": 0.1},
        "training": {
            "updates": 2500,
            "learning_rate": 0.004,
            "warmup_updates": 200,
            "schedule": "constant",
            "cooldown": 0.7,
            "weight_decay": 0.05,
        },
    }


def tfseq(*arguments):
    command = [sys.executable, "-m", "tfseq", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | ONE_THREAD, check=True, stdout=subprocess.PIPE)


def train(multi30k, folder, name):
    config = folder / f"{name}.yaml"
    settings = config_of(multi30k, *RUNS[name])
    if name.startswith("mixed"):
        clean = {"name": "clean", "files": {side: f"clean.{x}" for side, x in SIDES.items()}}
        settings["data"]["train"] = {"corpora": [clean, settings["data"]["train"]]}
        settings["data"]["train"]["phases"] = PHASES if name == "mixed-then-clean" else []
    if name == "third-back-translated":
        back_translate(multi30k, folder)
        sampled = {"files": {"source": "rest.sampled.de", "target": "rest.en"}}
        settings["data"]["train"] = {"corpora": [settings["data"]["train"], sampled]}
    train_on(settings, config, RUNS[name][0])


def back_translate(multi30k, folder):
    """The German of the rest, as a model draws it that has seen only the third."""
    settings = config_of(multi30k, "third", None, [])
    settings["data"] = {"train": {"files": {"source": "third.en", "target": "third.de"}}}
    train_on(settings, folder / "backward.yaml", "third")
    files = ["--input", folder / "rest.en", "--output", folder / "rest.sampled.de"]
    tfseq("predict", "--model_dir", folder / "backward", *files, "--top_k=10")


def train_on(settings, config, vocabulary):
    config.write_text(json.dumps(settings, indent=2))
    if not config.with_name(f"{vocabulary}.model").exists():
        tfseq(
            "vocab",
            "--config",
            config,
            "--size=2000",
            "--normalization=nmt_nfkc",
            "--nobyte_fallback",
        )
    tfseq("train", "--config", config, "--model_dir", config.with_suffix(""))


def bleu(multi30k, folder, name, part):
    if not (kept := folder / f"{name}.{part}.json").exists():
        files = ["--input", multi30k / f"{part}.de.gz", "--reference", multi30k / f"{part}.en.gz"]
        kept.write_bytes(tfseq("evaluate", "--model_dir", folder / name, *files).stdout)
    return json.loads(kept.read_text())["bleu"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("multi30k", type=pathlib.Path)
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--no_test", action="store_true", help="While settings are being chosen")
    flags = parser.parse_args()
    multi30k, folder = flags.multi30k.resolve(), flags.folder
    folder.mkdir(parents=True, exist_ok=True)
    write_corpora(multi30k, folder)
    parts = ["val"] if flags.no_test else ["val", "test_2016_flickr"]
    print("| Run |", " | ".join(parts), "|\n|---|" + "---|" * len(parts))
    for name in flags.runs:
        if not (folder / f"{name}.val.json").exists():
            train(multi30k, folder, name)
        scores = (f"{bleu(multi30k, folder, name, part):.1f}" for part in parts)
        print(f"| {name} |", " | ".join(scores), "|", flush=True)


if __name__ == "__main__":
    main()
