"""`prepare` as a job: stale ids, shares of the work, kills and a full disk."""

import errno
import gc
import importlib
import json
import os
import pathlib
import resource
import shutil
import subprocess
import sys

import pytest
import sentencepiece
import tensorflow as tf

import tfseq
from tests import support
from tfseq import cli
from tfseq.corpus import cache_folders, store
from tfseq.support import files, order
from tfseq.support.notes import read_note

LINES = support.sentences(1500)
BOTH = ("source", "target")

# Stops for good once it has built a shard of ids.
STALLING_PREPARE = """
import sys, threading, tfseq
from tfseq.corpus import store
from tfseq.support import tasks
store.RUN_BYTES, perform, lock = 28_000, tasks.perform, threading.Lock()

def stalling(task, advance):
    if "_Tokenizing" not in repr(task):
        return perform(task, advance)
    lock.acquire()
    perform(task, advance)
    print("stalled", flush=True)
    sys.stdin.read()

tasks.perform = stalling
tfseq.prepare("config.json")
"""
TABLED = """
import tensorflow as tf

class Step:
    def __init__(self):
        pairs = tf.lookup.KeyValueTensorInitializer(["ba"], ["bo"])
        self.table, self.flags = tf.lookup.StaticHashTable(pairs, "ki"), tf.range(2000) > 5

    def __call__(self, examples, random):
        known = self.table.lookup(examples["source"])
        text = tf.cond(tf.size(known) > 0, lambda: examples["source"] + known, lambda: known)
        keep = tf.gather(self.flags, examples["index"])
        return {"source": text, "keep": keep}
"""


@pytest.fixture
def config(tmp_path, small_model, monkeypatch):
    """Its ids are seven shards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(store, "RUN_BYTES", 28_000)
    model = str(shutil.copy(small_model, tmp_path / "sp.model"))
    config = support.pair_config(tmp_path, model, LINES, LINES[::-1], max_tokens=5000)
    config |= {"data": {"train": config["data"]["train"]}, "cache_dir": "cache"}
    pathlib.Path("config.json").write_text(json.dumps(config))
    return config


def prepared(config):
    return tfseq.make_input_fn(config).prepared


def shards_of_ids():
    folders = (each.parent for each in pathlib.Path("cache").resolve().glob("*/about.json.gz"))
    of_ids = (x for x in folders if read_note(str(x / "about.json.gz"))["kind"] == "ids")
    return sorted(path for folder in of_ids for path in folder.glob("shard-?????"))


def parts():
    return {path.name: path.stat().st_ctime_ns for path in shards_of_ids()}


def assert_reads_true_ids(config, expected=BOTH):
    input_fn = tfseq.make_input_fn(config, epochs=1)
    assert input_fn.prepared == expected
    ids = sentencepiece.SentencePieceProcessor("sp.model").encode(
        support.read_lines("corpus.source")
    )
    assert support.ids_by_index(support.as_numpy(input_fn()), "source") == dict(enumerate(ids))


def test_a_changed_file_never_meets_the_old_ids(config, caplog):
    tfseq.prepare(config)
    before = os.stat("corpus.source")
    support.write_lines("corpus.source", [LINES[1], LINES[0], *LINES[2:]])
    os.utime("corpus.source", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert prepared(config) == ()
    assert "from before a change" in caplog.text
    tfseq.prepare(config)
    assert_reads_true_ids(config)
    assert len({each.parent for each in shards_of_ids()}) == 1


def test_a_changed_tokenizer_never_meets_the_old_ids(config):
    tfseq.prepare(config)
    old = pathlib.Path("sp.model").read_bytes()
    support.train_sentencepiece("sp", support.sentences(2000, seed=5), vocab_size=200)
    assert prepared(config) == ()
    tfseq.prepare(config)
    assert_reads_true_ids(config)
    pathlib.Path("sp.model").write_bytes(old)
    assert prepared(config) == BOTH


@pytest.mark.parametrize(
    ("edited", "text"),
    [("steps", "\n# Any edit counts."), ("letters", "OLD = 'b'")],
)
def test_an_edit_to_a_transform_or_to_what_it_imports_counts(config, monkeypatch, edited, text):
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    pathlib.Path("letters.py").write_text("OLD = 'a'\n")
    pathlib.Path("steps.py").write_text(
        "import letters, tensorflow as tf\ndef step(examples, random):\n"
        "    return {'source': tf.strings.regex_replace(examples['source'], letters.OLD, 'o')}\n"
    )
    config["data"]["train"]["transforms"] = [{"type": "steps:step"}]
    try:
        tfseq.prepare(config)
        assert prepared(config) == BOTH
        with open(f"{edited}.py", "a") as file:
            file.write(text)
        importlib.reload(sys.modules[edited])
        assert prepared(config) == ()
    finally:
        del sys.modules["steps"], sys.modules["letters"]


def test_what_comes_after_tokenizing_may_change_and_what_comes_before_may_not(config):
    tfseq.prepare(config)
    written = parts()
    support.write_lines("corpus.source", LINES)
    config |= {"seed": 7, "batching": {"method": "packed", "max_tokens": 900}}
    for feature in config["features"].values():
        feature |= {"max_length": 30, "overflow": "truncate"}
    config["data"]["train"]["transforms"] = [
        {"type": "mask_tokens", "feature": "source", "mask_token": "<unk>"}
    ]
    assert prepared(config) == BOTH
    tfseq.prepare(config)
    assert parts() == written
    config["data"]["train"]["transforms"] = [{"type": "min_words", "min": 3}]
    assert prepared(config) == ()


@pytest.mark.slow
def test_ids_from_another_process_are_found_whatever_their_transforms_hold(config, monkeypatch):
    monkeypatch.syspath_prepend(".")
    pathlib.Path("tabled.py").write_text(TABLED)
    config["data"]["train"]["transforms"] = [{"type": "tabled:Step"}, {"type": "duplicates"}]
    pathlib.Path("config.json").write_text(json.dumps(config))
    monkeypatch.setattr(store, "RUN_BYTES", 2**24)
    subprocess.run([sys.executable, "-m", "tfseq", "prepare", "--config=config.json"], check=True)
    assert prepared(config) == BOTH
    del sys.modules["tabled"]


def test_hosts_each_prepare_a_share(config, caplog):
    assert cli.run(["prepare", "--config=config.json", "--part=2/4"]) == 0
    assert sorted(parts()) == ["shard-00001", "shard-00005"]
    assert_reads_true_ids(config, expected=())
    assert "are not complete" in caplog.text
    results = [tfseq.prepare(config, part=part, parts=4)["train"] for part in (4, 1, 3)]
    assert [each["complete"] for each in results] == [False, False, True]
    assert_reads_true_ids(config)


@pytest.mark.parametrize("part", ["0/2", "3/2", "2", "a/b", "1/0"])
def test_a_bad_share_is_refused(config, capsys, part):
    assert cli.run(["prepare", "--config=config.json", f"--part={part}"]) == 1
    assert f"--part is '{part}'" in capsys.readouterr().err


def test_a_damaged_part_is_not_read_and_is_made_again(config, caplog):
    tfseq.prepare(config)
    written = parts()
    damaged = shards_of_ids()[3]
    damaged.write_bytes(damaged.read_bytes()[::-1])
    assert prepared(config) == ()
    tfseq.prepare(config)
    assert {name for name, time in parts().items() if time != written[name]} == {damaged.name}
    assert_reads_true_ids(config)


def test_damage_that_leaves_no_trace_is_named_and_repaired(config, monkeypatch):
    tfseq.prepare(config)
    part = shards_of_ids()[2]
    stamp, before = files.stamp, files.stamp(str(part))
    part.write_bytes(part.read_bytes().replace(b"values", b"valves"))
    with monkeypatch.context() as patch:
        patch.setattr(files, "stamp", lambda x, *_: {str(part): before}.get(x, stamp(x)))
        with pytest.raises(tf.errors.OpError, match=f"{part.parent.name}.*damaged.*tfseq prepare"):
            support.as_numpy(tfseq.make_input_fn(config, epochs=1)())
        assert tfseq.prepare(config)["train"]["complete"]
    assert_reads_true_ids(config)


def test_damaged_filter_bits_and_memos_are_made_again(config, monkeypatch):
    monkeypatch.setattr(order, "SAMPLE_EXAMPLES", 512)
    config["data"]["train"]["transforms"] = ["duplicates"]
    before = tfseq.make_input_fn(config).stats()
    stored = cache_folders.listing("cache")
    (bits,) = (
        pathlib.Path(each.folder, "manifest.json.gz") for each in stored if each.kind == "filter"
    )
    for path in (bits, *pathlib.Path("cache").glob("*/memo-*")):
        content = path.read_bytes()
        path.write_bytes(content[:20] + bytes([content[20] ^ 255]) + content[21:])
    assert tfseq.make_input_fn(config).stats() == before


def test_a_complete_cache_may_be_a_copy_and_read_only(config, monkeypatch):
    config["data"]["train"]["transforms"] = ["duplicates"]
    tfseq.prepare(config)
    config["cache_dir"] = str(shutil.copytree("cache", "copy"))
    opened = os.open

    # Permissions would not stop the root user.
    def read_only(path, flags, *others, **options):
        if "copy" in pathlib.Path(path).parts and flags & (os.O_RDWR | os.O_WRONLY | os.O_CREAT):
            raise OSError(errno.EROFS, "Read-only file system")
        return opened(path, flags, *others, **options)

    monkeypatch.setattr(os, "open", read_only)
    assert prepared(config) == BOTH


def test_a_full_disk_gives_a_message_and_harms_nothing(config):
    assert prepared(config) == ()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(tfseq.DataError, match="Cannot write the store.*cache_dir"):
            tfseq.prepare(config)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(pathlib.Path("cache").glob("*/*.tmp"))
    assert prepared(config) == ()
    tfseq.prepare(config)
    assert_reads_true_ids(config)


@pytest.mark.slow
def test_one_process_does_all_that_another_has_not_finished(config):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STALLING_PREPARE], **pipes) as other:
        try:
            assert other.stdout.readline() == b"stalled\n"
            first = parts()
            assert tfseq.prepare(config)["train"]["complete"]
        finally:
            other.kill()
    assert len(first) == 1 and first.items() <= parts().items()
    assert not list(pathlib.Path("cache").glob("*/*.tmp"))
    assert_reads_true_ids(config)


def test_the_cache_is_listed_and_cleared_except_what_is_in_use(config, capsys):
    def run(*flags):
        status = cli.run(["cache", "--config=config.json", *flags])
        return status, capsys.readouterr().out.splitlines()

    assert run() == (0, [f"0 entries, 0 bytes in {os.path.abspath('cache')}"])
    tfseq.prepare(config)
    pathlib.Path("cache/notes.txt").write_text("mine")
    rows = {line.split()[1]: line for line in run()[1][1:-1]}
    assert rows.keys() == {"ids", "text"} and "corpus.source" in rows["ids"]
    folder = shards_of_ids()[0].parent
    assert f" {sum(each.stat().st_size for each in folder.iterdir()) / 1000:.1f} kB" in rows["ids"]
    assert run("--clear", "--only=idz")[0] == 1
    assert cli.run(["cache", "--set=cache_dir=cache", "--clear"]) == 1
    assert "Give --config too" in capsys.readouterr().err

    running = tfseq.make_input_fn(config)
    assert sum("in use" in line for line in run("--clear")[1]) == 2
    del running
    gc.collect()
    assert run("--clear", "--only=ids")[1][-1].startswith("Deleted 1 entry")
    assert run("--clear", f"--only={rows['text'].split()[0]}")[0] == 0
    assert sorted(os.listdir("cache")) == ["in-use", "notes.txt"]
