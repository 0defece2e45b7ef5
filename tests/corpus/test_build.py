"""However a build's work is cut up and shared out, it gives what a line-by-line one would."""

import errno
import gzip
import hashlib
import itertools
import json
import os
import pathlib
import random
import signal
import struct
import threading
import time

import pytest

from tests import support
from tfseq.corpus import pages, pieces, shards
from tfseq.corpus.blocks.table import Blocks
from tfseq.corpus.formats import aligned
from tfseq.errors import DataError
from tfseq.support import files, order

SIDES = ("source", "target")
WORDS = ["a", "Größe", "plain words " * 3, "語", "😀", " ", "x\ry", "\u2028", "z" * 130]
LIMIT = 600
FAULTS = {
    b"Gr\xf6\xdfe": "byte 0xf6 after 'Gr' is not valid UTF-8",
    b"\xff": "byte 0xff at the start of the line is not valid UTF-8",
    b"cut \xc3": "byte 0xc3 after 'cut ' is not valid UTF-8",
    b"y" * (LIMIT + 1): "the line is longer than 600 bytes",
    b"y" * 5000: "the line is longer than 600 bytes",
}


def shrink(monkeypatch, rng):
    """Small corpora then have many pieces, pages, sections, shards and blocks."""
    monkeypatch.setattr(files, "PIECE_BYTES", rng.choice([50, 700]))
    monkeypatch.setattr(order, "BLOCK_EXAMPLES", rng.choice([3, 16]))
    monkeypatch.setattr(order, "BLOCK_BYTES", rng.choice([400, 2**20]))
    monkeypatch.setattr(pages, "PAGE_BYTES", rng.choice([256, 2**14]))
    monkeypatch.setattr(shards, "SECTION_PAGES", rng.choice([2, 2**12]))
    monkeypatch.setattr(pieces, "SHARD_BYTES", rng.choice([700, 3000, 2**25]))


def text(rng):
    return "".join(rng.choices(WORDS, k=rng.randrange(5)))


def untidy_corpus(rng, write, faults):
    """Its settings, and its examples: each side's file, the line, and each side's bytes."""
    paths, examples = {side: [] for side in SIDES}, []
    for shard in range(rng.randint(1, 6)):
        count, lines = rng.choice([0, 1, 30, 90]), {}
        for side in SIDES:
            lines[side] = [
                rng.choice(list(FAULTS)) if rng.random() < faults else text(rng).encode()
                for _ in range(count)
            ]
            ends = rng.choice([[b"\n"], [b"\r\n"], [b"\n", b"\r\n", b"\r\r\n"]])
            content = rng.choice([b"", b"\xef\xbb\xbf"])
            content += b"".join(line + rng.choice(ends) for line in lines[side])
            if count > 1 and lines[side][-1] and rng.random() < 0.5:
                content = content.rstrip(b"\r\n")
            suffix, pack = rng.choice([("", bytes)] * 3 + [(".gz", gzip.compress)])
            paths[side].append(write(f"{side}{shard}{suffix}", pack(content)))
        own = {side: paths[side][-1] for side in SIDES}
        examples += [
            (own, row + 1, {side: lines[side][row] for side in SIDES}) for row in range(count)
        ]
    return {"files": paths, "max_line_bytes": LIMIT}, examples


def side_at_fault(texts):
    return next((side for side in SIDES if texts[side] in FAULTS), None)


def fingerprint_of(columns):
    """`columns` has the values by name, kind and rank."""
    whole = hashlib.sha256()
    for (name, kind, rank), values in sorted(columns.items()):
        whole.update(f"{name} {kind} {rank}\n".encode())
        for _ in range(rank):
            lengths = b"".join(struct.pack("<i", len(each)) for each in values)
            whole.update(hashlib.sha256(lengths).digest())
            values = [value for each in values for value in each]
        code = {"bool": "?", "int32": "<i", "float32": "<f"}.get(kind)
        packed = [struct.pack(code, each) if code else each.encode() + b"\xff" for each in values]
        whole.update(hashlib.sha256(b"".join(packed)).digest())
    return whole.hexdigest()


def blocks_of(sizes):
    blocks = [[]]
    for size in sizes:
        blocks[-1].append(size)
        if len(blocks[-1]) == order.BLOCK_EXAMPLES or sum(blocks[-1]) >= order.BLOCK_BYTES:
            blocks.append([])
    return list(filter(None, blocks))


@pytest.mark.parametrize("seed", range(20))
def test_aligned_shards_are_stored_as_they_would_be_line_by_line(
    store_of, write, monkeypatch, seed
):
    rng = random.Random(seed)
    shrink(monkeypatch, rng)
    corpus, examples = untidy_corpus(rng, write, faults=rng.choice([0, 0.02]))
    store = store_of({**corpus, "on_error": "skip"})
    malformed = [bool(side_at_fault(texts)) for *_, texts in examples]
    kept = [dict.fromkeys(SIDES, b"") if side_at_fault(each) else each for *_, each in examples]
    columns = {(side, "text", 0): [texts[side].decode() for texts in kept] for side in SIDES}
    columns["malformed", "bool", 0] = malformed
    own = Blocks(store)
    assert own.fingerprint == fingerprint_of(columns)
    for (name, *_), values in columns.items():
        assert list(store.values(name)) == values
    blocks = blocks_of(sum(map(len, texts.values())) for texts in kept)
    assert own.sizes.tolist() == list(map(len, blocks))
    assert [*zip(own.bytes, own.largest, strict=True)] == [(sum(x), max(x)) for x in blocks]
    assert store.text_bytes == sum(map(sum, blocks))
    for index, (paths, line, texts) in enumerate(examples):
        found, side = store.locate(index), side_at_fault(texts)
        assert (found.file, found.line) == (paths[side or "source"], line)
        assert found.fault.startswith(f"{side}: {FAULTS[texts[side]]}") if side else not found.fault


@pytest.mark.parametrize("seed", range(20))
def test_the_first_fault_is_reported_whichever_thread_finds_one_first(
    store_of, write, monkeypatch, seed
):
    rng = random.Random(seed)
    shrink(monkeypatch, rng)
    corpus, examples = untidy_corpus(rng, write, faults=0.005)
    for side in SIDES:
        corpus["files"][side].append(write(f"{side}.gz", gzip.compress(b"a\n")[:-9]))
    expected = [
        f"{paths[side]}:{line}: {side}: {FAULTS[texts[side]]}"
        for paths, line, texts in examples
        if (side := side_at_fault(texts))
    ]
    with pytest.raises(DataError) as raised:
        store_of(corpus)
    truncated = f"{corpus['files']['source'][-1]}:"
    assert str(raised.value).startswith([*expected, truncated][0])


@pytest.mark.parametrize("seed", range(10))
def test_numbers_and_nested_ids_are_hashed_as_they_would_be_one_by_one(store_of, monkeypatch, seed):
    rng = random.Random(seed)
    shrink(monkeypatch, rng)

    def ids(rank):
        return [ids(rank - 1) for _ in range(rng.randint(1, 3))] if rank else rng.randrange(2**31)

    # The rank shows only after some shards.
    rank, count = rng.randint(1, 3), 150
    columns = {
        ("text", "text", 0): [text(rng) for _ in range(count)],
        ("label", "int32", 0): [rng.randrange(9) for _ in range(count)],
        ("weight", "float32", 0): [rng.randrange(99) / 4 for _ in range(count)],
        ("ids", "int32", rank): [ids(rank) if at > 50 and at % 5 else [] for at in range(count)],
    }
    names = [name for name, *_ in columns]
    rows = (dict(zip(names, row, strict=True)) for row in zip(*columns.values(), strict=True))
    types = [None, {"type": "label"}, {"type": "number"}, {"type": "ids"}]
    path = support.write_lines("a.jsonl", map(json.dumps, rows))
    store = store_of({"path": path}, dict(zip(names, types, strict=True)))
    assert Blocks(store).fingerprint == fingerprint_of(
        {**columns, ("malformed", "bool", 0): [0] * count}
    )
    assert [list(store.values(name)) for name in names] == list(columns.values())


def table(rng, kind):
    """The text of a file, with faults and blank lines, and its settings."""
    rows = [[text(rng) + rng.choice(["", "", '"', "\n,\n"]) for _ in SIDES] for _ in range(300)]
    if kind == "jsonl":
        lines = [json.dumps(dict(zip(SIDES, row, strict=True))) + "\n" for row in rows]
    elif kind == "tsv":
        lines = ["\t".join(each.replace("\n", "") for each in row) + "\n" for row in rows]
    else:
        lines = [
            ",".join('"{}"'.format(x.replace('"', '""')) for x in row) + "\r\n" for row in rows
        ]
    for odd in ["\n", "alone\n", "nul\0\tnul\n"] * 3 + ['an "inch,b\n'] * (kind == "stray.csv"):
        lines.insert(rng.randrange(150, len(lines)), odd)
    header = {"jsonl": "", "tsv": "\nsource\ttarget\n"}.get(kind, '"source",target\n')
    options = {"quoting": "none"} if kind == "tsv" else {}
    return "\ufeff" + header + "".join(lines), {"on_error": "skip", **options}


@pytest.mark.parametrize("kind", ["jsonl", "tsv", "csv", "stray.csv"])
@pytest.mark.parametrize("seed", range(3))
def test_a_divided_file_gives_the_store_of_a_whole_one(store_of, write, monkeypatch, kind, seed):
    def described(store):
        places = [(each.line, each.fault) for each in map(store.locate, range(store.examples))]
        return store.fingerprint, store.text_bytes, store.bands.tolist(), store.notices, places

    rng = random.Random(seed)
    content, options = table(rng, kind)
    monkeypatch.setattr(order, "POOL_BYTES_PER_EXAMPLE", 100)
    monkeypatch.setattr(order, "BAND_BYTES", 2000)
    corpus = {"path": write(f"a.{kind}", content), **options}
    whole = store_of(corpus)
    monkeypatch.setattr(files, "PIECE_BYTES", rng.choice([61, 400]))
    monkeypatch.setattr(pieces, "SHARD_BYTES", 1500)
    divided = store_of(corpus, cache_dir="other")
    assert len(whole.shards) == 1 and len(divided.shards) > 5 and len(whole.bands) > 5
    assert described(divided) == described(whole)


def test_divided_files_of_other_lengths_are_told_by_their_lines(store_of, monkeypatch):
    monkeypatch.setattr(files, "PIECE_BYTES", 500)
    monkeypatch.setattr(pieces, "SHARD_BYTES", 3000)
    counts = {"source": 900, "target": 400}
    paths = {side: support.write_lines(side, support.sentences(counts[side])) for side in SIDES}
    with pytest.raises(DataError, match="source has 900 lines, but .*target has 400 lines"):
        store_of({"files": paths})


@pytest.fixture
def build(store_of, monkeypatch):
    """Builds four shards, each of many pieces."""
    monkeypatch.setattr(files, "PIECE_BYTES", 2000)
    monkeypatch.setattr(pieces, "SHARD_BYTES", 120_000)
    lines = support.sentences(1000)
    paths = {side: [support.write_lines(f"{side}{n}", lines) for n in range(4)] for side in SIDES}
    return lambda: store_of({"files": paths})


def test_shards_are_built_at_the_same_time(build, monkeypatch):
    together = threading.Barrier(2, timeout=20)

    def scan_lines(path, *options, scan=aligned.scan_lines):
        together.wait()
        yield from scan(path, *options)

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    monkeypatch.setattr(aligned, "scan_lines", scan_lines)
    assert build().examples == 4000


def fail():
    raise MemoryError("no room")


def fill_the_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.fixture(autouse=True)
def ctrl_c_interrupts():
    """A shell starts its background jobs with that signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


READING = (aligned, "scan_lines")
WRITING, SYNCING = (shards, "framed"), (os, "fsync")


@pytest.mark.parametrize(
    ("step", "call", "mishap", "error", "message"),
    [
        (READING, 6, fail, MemoryError, "no room"),
        (WRITING, 3, fill_the_disk, DataError, "Cannot write the store.*No space left"),
        (WRITING, 16, fill_the_disk, DataError, "Cannot write the store.*No space left"),
        (SYNCING, 3, fill_the_disk, DataError, "Cannot write the store.*No space left"),
        (READING, 8, press_ctrl_c, KeyboardInterrupt, None),
        (WRITING, 8, press_ctrl_c, KeyboardInterrupt, None),
        (WRITING, 16, press_ctrl_c, KeyboardInterrupt, None),
    ],
)
def test_a_mishap_in_any_thread_ends_the_build_and_leaves_no_draft(
    build, monkeypatch, step, call, mishap, error, message
):
    original, calls, before = getattr(*step), itertools.count(1), set(threading.enumerate())

    def unlucky(*arguments):
        assert threading.current_thread() not in before
        if next(calls) == call:
            mishap()
        return original(*arguments)

    def once_it_is_read(*arguments):
        yield from unlucky(*arguments)

    # The traceback is held, as a notebook holds it, so nothing is left to the garbage collector.
    with monkeypatch.context() as patch, pytest.raises(error, match=message) as raised:
        patch.setattr(*step, once_it_is_read if step == READING else unlucky)
        build()
    if mishap is press_ctrl_c:
        # It may strike while a thread starts. That one then ends by itself.
        deadline = time.monotonic() + 10
        while set(threading.enumerate()) - before and time.monotonic() < deadline:
            time.sleep(0.01)
    assert raised.tb and set(threading.enumerate()) <= before
    assert not list(pathlib.Path("cache").glob("*/*.tmp"))
    assert list(build().values("target")) == support.sentences(1000) * 4
    assert set(threading.enumerate()) <= before
