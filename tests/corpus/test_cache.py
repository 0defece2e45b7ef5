import concurrent.futures
import gc
import os
import pathlib
import resource
import shutil
import subprocess
import sys
import threading
import time

import pytest
import tensorflow as tf

from tests import support
from tfseq.corpus import cache_folders, open_stores, pieces, readers
from tfseq.corpus.shelf import Shelf
from tfseq.errors import DataError
from tfseq.support.writing import write_atomically

LINES = support.sentences(600)

# Stops for good in the middle of building a store.
STALLING_BUILD = """
import sys
from tfseq.config import parse_config
from tfseq.corpus import open_store, readers

def stalling(source, pieces, read=readers.read_raw):
    def chunks():
        yield from read(source, pieces).chunks
        print("stalled", flush=True)
        sys.stdin.read()
    return read(source, pieces)._replace(chunks=chunks())

readers.read_raw = stalling
text = {"tokenizer": {"type": "whitespace", "vocabulary": "unused.txt"}}
data = {"train": {"files": {"text": "a"}}}
config = parse_config({"cache_dir": "cache", "features": {"text": text}, "data": data})
open_store(config.sources("train")[0], config.cache_dir)
"""


@pytest.fixture
def open_lines(store_of):
    support.write_lines("a", LINES)
    return lambda path="a", **options: store_of({"files": {"text": path}}, ["text"], **options)


@pytest.fixture
def builds(monkeypatch):
    """A list that grows whenever line files are read."""
    calls, read = [], readers.read_raw

    def counted(source, pieces):
        calls.extend(pieces)
        return read(source, pieces)

    monkeypatch.setattr(readers, "read_raw", counted)
    return calls


def texts(store):
    return list(store.values("text"))


def entries():
    return {str(path.absolute()) for path in pathlib.Path("cache").glob("tfseq-*")}


def test_a_store_is_built_once_whatever_the_tokenizer(open_lines, store_of, builds):
    shards = open_lines().shards
    other = {"tokenizer": {"type": "sentencepiece", "model": "sp.model"}, "max_length": 9}
    assert store_of({"files": {"text": "a"}}, {"text": other}).shards == shards
    assert len(builds) == 1


def test_options_that_change_the_values_are_not_served_from_the_cache(store_of, write):
    files = {"text": write("a", "ä\n"), "label": write("b", "x\n")}

    def values(names, **options):
        features = {"text": None, "label": {"type": "label", "names": names}}
        return store_of({"files": files, **options}, features).locate(0).text

    assert values(["x", "y"]) == {"text": "ä", "label": 0}
    assert values(["y", "x"]) == {"text": "ä", "label": 1}
    assert values(["y", "x"], encoding="latin-1") == {"text": "Ã¤", "label": 1}


def test_an_edit_that_keeps_size_and_time_is_noticed(open_lines):
    for text in "abcde":
        support.write_lines("a", [text])
        os.utime("a", ns=(0, 0))
        assert texts(open_lines()) == [text]


def test_a_remote_corpus_is_read_and_its_edits_are_noticed(open_lines, tmp_path):
    for text in "ab":
        write_atomically(f"memory://{tmp_path}/0.txt", text.encode())
        for cache_dir in ("cache", f"memory://{tmp_path}/cache"):
            assert texts(open_lines(f"memory://{tmp_path}/*.txt", cache_dir=cache_dir)) == [text]


def test_a_file_that_changes_while_it_is_read_is_not_stored(open_lines, monkeypatch):
    def read_then_edit(source, pieces, read=readers.read_raw):
        columns, chunks, _ = read(source, pieces)
        chunks = iter(list(chunks))
        support.write_lines("a", ["new"])
        return readers.Reading(columns, chunks)

    with monkeypatch.context() as patch, pytest.raises(DataError, match="changed while"):
        patch.setattr(readers, "read_raw", read_then_edit)
        open_lines()
    assert texts(open_lines()) == ["new"]


def flip_a_byte(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 2)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("name", ["shard-00000", "manifest.json.gz"])
@pytest.mark.parametrize("damage", [flip_a_byte, os.unlink, lambda path: os.truncate(path, 30)])
def test_a_damaged_store_is_rebuilt_also_for_the_job_that_holds_it(
    open_lines, builds, name, damage
):
    running = open_lines()
    damage(pathlib.Path(running.entry.path(name)))
    assert texts(open_lines()) == texts(running) == LINES
    assert len(builds) == 1 + (name == "shard-00000")


def test_damage_during_a_run_is_never_served(open_lines):
    store = open_lines()
    flip_a_byte(pathlib.Path(store.shards[0].path))
    with pytest.raises(tf.errors.OpError, match=r"shard-00000.*damaged.*tfseq prepare"):
        Shelf([store]).read(tf.range(600, dtype=tf.int64))
    with pytest.raises(DataError, match="damaged"):
        texts(store)


def test_a_full_disk_gives_a_message_and_leaves_nothing(open_lines):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(DataError, match="Cannot write the store.*cache_dir"):
            open_lines()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sum(path.stat().st_size for path in pathlib.Path("cache").glob("*/*")) < 300
    assert texts(open_lines()) == LINES


def test_a_cache_dir_that_is_a_file_gives_a_message(open_lines):
    with pytest.raises(DataError, match="cache_dir"):
        open_lines(cache_dir="a")


@pytest.mark.slow
def test_another_process_holds_up_no_build_and_keeps_its_store_until_it_is_killed(open_lines):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STALLING_BUILD], **pipes) as other:
        assert other.stdout.readline() == b"stalled\n"
        (draft,) = pathlib.Path("cache").absolute().glob("*/*.tmp")
        assert texts(open_lines()) == LINES and not draft.exists()
        gc.collect()
        support.write_lines("a", ["new"])
        assert {open_lines().entry.folder, str(draft.parent)} == entries()
        other.kill()
    assert {open_lines().entry.folder} == entries()


def test_workers_that_start_together_share_the_shards(open_lines, builds, monkeypatch):
    paths = [support.write_lines(str(at), LINES[at : at + 10]) for at in range(0, 600, 10)]
    monkeypatch.setattr(pieces, "SHARD_BYTES", max(map(os.path.getsize, paths)))
    start = threading.Barrier(4)

    def worker(_):
        start.wait()
        return open_lines(paths)

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        stores = list(threads.map(worker, range(4)))
    assert 60 <= len(builds) < 180
    assert all(texts(store) == LINES for store in stores)


def test_a_thousand_stores_need_no_thousand_open_files(make_config):
    corpora = [{"files": {"text": support.write_lines(str(at), ["a"])}} for at in range(1000)]
    before, config = len(os.listdir("/dev/fd")), make_config(corpora, ["text"])
    stores = open_stores(config.sources("train"), config.cache_dir)
    assert len(os.listdir("/dev/fd")) < before + 10
    assert Shelf(stores).read(tf.range(1000, dtype=tf.int64))["text"].shape == [1000]


def test_a_running_job_keeps_its_store_until_it_lets_go(open_lines):
    running = open_lines()
    support.write_lines("a", ["new"])
    new = open_lines()
    assert (texts(running), texts(new)) == (LINES, ["new"])
    del running
    gc.collect()
    open_lines()
    assert entries() == {new.entry.folder}


def test_useless_entries_are_cleared_away_and_nothing_else(open_lines, write):
    held = {name: open_lines(write(name, name)) for name in ("gone", "old", "killed", "wanted")}
    folders = {name: pathlib.Path(store.entry.folder) for name, store in held.items()}
    os.unlink("gone")
    long_ago = time.time() - (cache_folders.UNUSED_DAYS + 1) * 24 * 3600
    for path in (*folders["old"].iterdir(), folders["old"]):
        os.utime(path, (long_ago, long_ago))
    (folders["killed"] / "manifest.json.gz").unlink()
    newer = folders["wanted"].with_name(folders["wanted"].name.replace("-v", "-v9"))
    shutil.copytree(folders["wanted"], newer)
    foreign = [write("cache/notes.txt", "mine"), write("cache/tfseq-v1-mine/partial", "mine")]
    del held
    gc.collect()
    kept = {pathlib.Path(open_lines().entry.folder), folders["wanted"], folders["killed"], newer}
    assert set(pathlib.Path("cache").absolute().glob("tfseq-*-*-*")) == kept
    assert all(map(os.path.exists, foreign))
