"""The folder in which the comparison works: environments, vocabularies and large corpora."""

import collections
import io
import json
import os
import pathlib
import shutil
import subprocess
import sys
import tarfile
import time

import numpy as np
import sentencepiece

CONTESTANTS = pathlib.Path(__file__).parent / "contestants"
NEWEST_TOKENIZERS = "tokenizers==1.0.1"
PEERS = {
    # Without pkg_resources, its SentencePiece tokenizer fails to load.
    "opennmt": ["OpenNMT-tf[tensorflow]==2.32.0", "setuptools<80"],
    "seqio": ["seqio==0.0.20"],
    "grain": ["grain==0.2.19", "sentencepiece"],
    "datasets": ["datasets==5.2.0", "sentencepiece"],
    "mapping": ["datasets==5.2.0", NEWEST_TOKENIZERS],
    "trl": ["trl==1.20.0", "datasets==5.2.0", "transformers==5.27.1", "torch==2.13.0"],
}
# tfseq's cache folders. Ids go into the second alone, so that an online run never finds any.
ONLINE, PREPARED = "store", "store-prepared"
VOCABULARY_SIZE = 16_000
# The large corpora are sorted by domain: each of these parts of the corpus is repeated in turn.
DOMAIN_SHARES = (0.5, 0.25, 0.15, 0.09, 0.01)


def python_of(contestant, folder):
    """A peer gets an environment of its own in the folder."""
    if contestant not in PEERS:
        return sys.executable
    environment = folder / "envs" / contestant
    python, mark = environment / "bin" / "python", environment / "installed"
    if not mark.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PEERS[contestant]], check=True)
        mark.touch()
    return python


class Workspace:
    """Whatever it makes is kept for the next run. Use another folder for another corpus."""

    def __init__(self, folder, source, target):
        self.folder = pathlib.Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.corpus = [os.path.abspath(source), os.path.abspath(target)]
        self.lines = [read_lines(path) for path in self.corpus]

    def job(self, tokenizer="unigram", corpus=None, **fields):
        source, target = map(str, corpus or self.corpus)
        if tokenizer == "pieces":
            source, target = map(str, self._pretokenized())
        self._build_vocabulary(tokenizer)
        paths = {"source": source, "target": target, "folder": str(self.folder)}
        usual = {"tokenizer": tokenizer, "store": ONLINE, "epochs": 1, "launched": time.time()}
        return {**paths, **usual, **fields}

    def measure(self, contestant, release=None, modules=None, **fields):
        """Runs a contestant in a new process, and returns its figures.

        With `release`, a commit of this repository, it imports that tfseq. `modules` is a folder
        of further packages.
        """
        first = [self._unpacked(release)] if release else []
        paths = [*first, *filter(None, [modules, os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
        command = [python_of(contestant, self.folder), CONTESTANTS / f"run_{contestant}.py"]
        done = subprocess.run(
            [*command, json.dumps(self.job(**fields))], capture_output=True, env=environment
        )
        if done.returncode:
            sys.exit(f"{contestant} failed:\n{done.stderr.decode()}")
        return json.loads(done.stdout)

    def prepare(self, corpus=None):
        """Runs `tfseq.prepare` in a new process, and returns its figures."""
        return self.measure("preparing", corpus=corpus, store=PREPARED)

    def clear(self, *stores):
        for store in stores:
            shutil.rmtree(self.folder / store, ignore_errors=True)

    def bytes_in(self, store):
        files = (path for path in (self.folder / store).rglob("*") if path.is_file())
        return sum(path.stat().st_size for path in files)

    def repeated(self, pairs):
        """The files of a corpus of about this size, and the index at which each domain ends."""
        times = round(pairs / len(self.lines[0]))
        ends = np.round(np.cumsum(DOMAIN_SHARES) * len(self.lines[0])).astype(int)
        paths = [self.folder / f"times{times}.{side}" for side in ("source", "target")]
        for path, lines in zip(paths, self.lines, strict=True):
            if not path.exists():
                parts = (
                    _joined(lines[start:end])
                    for start, end in zip([0, *ends[:-1]], ends, strict=True)
                )
                _write(path, (part for part in parts for _ in range(times)))
        return paths, ends * times

    def written(self, name, sides):
        """The files of a corpus with these source and target lines."""
        paths = [self.folder / f"{name}.{side}" for side in ("source", "target")]
        for path, lines in zip(paths, sides, strict=True):
            if not path.exists():
                _write(path, [_joined(lines)])
        return paths

    def _unpacked(self, commit):
        folder = self.folder / f"tfseq-{commit}"
        if not folder.exists():
            archive = subprocess.check_output(
                ["git", "archive", commit, "tfseq"], cwd=CONTESTANTS.parents[1]
            )
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(folder, filter="data")
        return str(folder)

    def distinct(self, pairs):
        """The files of the corpus repeated to about this size, with each round's number added."""
        times = round(pairs / len(self.lines[0]))
        paths = [self.folder / f"distinct{times}.{side}" for side in ("source", "target")]
        for path, lines in zip(paths, self.lines, strict=True):
            if not path.exists():
                whole = _joined(lines)
                _write(path, (whole.replace(b"\n", b" %d\n" % turn) for turn in range(times)))
        return paths

    def _build_vocabulary(self, tokenizer):
        """The list is in OpenNMT-tf's format, which tfseq reads too."""
        path = self.folder / f"{tokenizer}.txt"
        if path.exists():
            return
        if tokenizer == "default":
            from tfseq.pipeline.vocabularies import build_vocabularies

            model = {"type": "sentencepiece", "model": path.with_suffix(".model")}
            corpus = {"files": {"text": self.corpus}}
            build_vocabularies(
                {"features": {"text": {"tokenizer": model}}, "data": {"train": corpus}}
            )
            path.touch()
            return
        if tokenizer == "opennmt":
            import pyonmttok

            split = pyonmttok.Tokenizer("aggressive", joiner_annotate=True)
            counts = collections.Counter(
                token for lines in self.lines for line in lines for token in split(line)
            )
            tokens = [token for token, _ in counts.most_common(VOCABULARY_SIZE)]
        else:
            model = self._model("bpe" if tokenizer == "bpe" else "unigram")
            tokens = model.id_to_piece(list(range(3, model.vocab_size())))
        _write(path, [_joined(["<blank>", "<s>", "</s>", *tokens])])

    def _model(self, kind):
        path = self.folder / f"{kind}.model"
        if not path.exists():
            sentencepiece.SentencePieceTrainer.train(
                input=self.corpus,
                model_prefix=path.with_suffix(""),
                model_type=kind,
                vocab_size=VOCABULARY_SIZE,
                minloglevel=2,
            )
        return sentencepiece.SentencePieceProcessor(str(path))

    def _pretokenized(self):
        paths = [self.folder / f"pieces.{side}" for side in ("source", "target")]
        for path, lines in zip(paths, self.lines, strict=True):
            if not path.exists():
                pieces = self._model("unigram").encode(lines, out_type=str)
                _write(path, [_joined(map(" ".join, pieces))])
        return paths


def read_lines(path):
    with open(path, encoding="utf-8", newline="\n") as file:
        return [line.removesuffix("\n") for line in file]


def _joined(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def _write(path, parts):
    draft = path.with_name(f"{path.name}.draft")
    with draft.open("wb") as file:
        file.writelines(parts)
        # Or the disk would still be busy with it during the next run.
        os.fsync(file.fileno())
    draft.rename(path)
