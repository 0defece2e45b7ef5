"""`prepare` as a Beam pipeline whose workers are processes."""

import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import time

import pytest

import tfseq
from tests import support
from tfseq import cli
from tfseq.corpus import pieces
from tfseq.support import files, tasks

apache_beam = pytest.importorskip("apache_beam")
pytestmark = pytest.mark.slow

WORKERS = ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]
LINES = support.sentences(4000)
PREPARE = """
import json, sys, tfseq, tfseq.corpus.pieces
code, config, workers = map(json.loads, sys.argv[1:])
sys.path.append(code)
tfseq.corpus.pieces.SHARD_BYTES = 50_000
tfseq.prepare(config, beam=workers)
"""
# Only this process can import them, and none of their files is there when the workers start.
PLUGINS = {
    "__init__.py": "",
    "letters.txt": "a",
    "letters.py": (
        "import os\nHERE = os.path.dirname(__file__)\n"
        "def old():\n    return open(os.path.join(HERE, 'letters.txt')).read()\n"
    ),
    "steps.py": """
import json, os, pathlib, signal
import tensorflow as tf

def replace(examples, random, new: pathlib.Path):
    from own import letters
    return {"source": tf.strings.regex_replace(examples["source"], letters.old(), new.read_text())}

def rows(file, log: str):
    for line, text in file.lines():
        record = json.loads(text)
        if line == 1:
            with open(os.path.join(log, f"{os.getpid()} {os.path.basename(file.path)}"), "a"):
                pass
        if line == 200 and len(os.listdir(log)) > 4 and os.environ.get("DIE"):
            pathlib.Path(os.environ["DIE"]).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        yield line, record
""",
}


@pytest.fixture
def config(local, tmp_path, monkeypatch):
    """Eight files, each a shard, and plug-ins."""
    monkeypatch.setattr(pieces, "SHARD_BYTES", 50_000)
    (tmp_path / "code/own").mkdir(parents=True)
    (tmp_path / "log").mkdir()
    for name, text in PLUGINS.items():
        (tmp_path / "code/own" / name).write_text(text)
    (tmp_path / "new.txt").write_text("o")
    monkeypatch.syspath_prepend(tmp_path / "code")
    for number in range(8):
        rows = ({"source": each, "target": each[::-1]} for each in LINES[number::8])
        support.write_lines(tmp_path / f"{number}.jsonl", map(json.dumps, rows))
    train = {
        "path": str(tmp_path / "*.jsonl"),
        "format": {"type": "own.steps:rows", "log": str(tmp_path / "log")},
        "transforms": [{"type": "own.steps:replace", "new": str(tmp_path / "new.txt")}],
    }
    yield local | {"data": {"train": train}, "cache_dir": str(tmp_path / "cache")}
    for name in [each for each in sys.modules if each.partition(".")[0] == "own"]:
        del sys.modules[name]


def reads(tmp_path):
    """The process and the file of each reading since the last call, in other processes."""
    found = [each.name.split() for each in (tmp_path / "log").iterdir()]
    shutil.rmtree(tmp_path / "log")
    (tmp_path / "log").mkdir()
    return [(int(pid), name) for pid, name in found if int(pid) != os.getpid()]


def assert_as_online(config, tmp_path):
    prepared = tfseq.make_input_fn(config, epochs=1)
    online = tfseq.make_input_fn(config | {"cache_dir": str(tmp_path / "other")}, epochs=1)
    assert (prepared.prepared, online.prepared) == (("source", "target"), ())
    assert support.same_batches(support.as_numpy(prepared()), support.as_numpy(online()))


def test_a_killed_worker_costs_only_what_is_missing(bucket, config, tmp_path, monkeypatch):
    config |= bucket.settings
    tokenizer = config["features"]["source"]["tokenizer"]
    own = [tmp_path / "new.txt", pathlib.Path(shutil.copy(tokenizer["model"], tmp_path))]
    tokenizer["model"] = str(own[1])
    arguments = map(json.dumps, [str(tmp_path / "code"), config, WORKERS])
    # This runner would wait for ever for its dead worker, so the test ends the rest.
    with subprocess.Popen(
        [sys.executable, "-c", PREPARE, *arguments],
        env=os.environ | {"DIE": str(tmp_path / "died")},
        start_new_session=True,
    ) as job:
        deadline = time.monotonic() + 120
        while (
            not (tmp_path / "died").exists() and job.poll() is None and time.monotonic() < deadline
        ):
            time.sleep(0.1)
        time.sleep(2)
        os.killpg(job.pid, signal.SIGKILL)
    assert reads(tmp_path)
    done = {f"{int(each[-13:-8])}.jsonl" for each in bucket.glob("cache/*/shard-*.json.gz")}
    assert 0 < len(done) < 8

    def away_from_home(pipeline, *arguments, leave=apache_beam.Pipeline.__exit__):
        for each in own:
            each.rename(f"{each}.away")
        try:
            return leave(pipeline, *arguments)
        finally:
            for each in own:
                os.rename(f"{each}.away", each)

    monkeypatch.setattr("apache_beam.Pipeline.__exit__", away_from_home)
    assert tfseq.prepare(config, beam=WORKERS)["train"]["complete"]
    _, names = zip(*reads(tmp_path), strict=True)
    assert sorted(names) == sorted({f"{number}.jsonl" for number in range(8)} - done)
    assert_as_online(config, tmp_path)


def test_a_bad_line_in_a_divided_file_is_reported_as_ever(local, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pieces, "SHARD_BYTES", 40_000)
    monkeypatch.setattr(files, "PIECE_BYTES", 4000)
    rows = [json.dumps({"source": each, "target": each}) for each in LINES]
    path = support.write_lines(tmp_path / "a.jsonl", [*rows[:3210], "{", *rows[3210:]])
    config = tmp_path / "config.json"
    config.write_text(json.dumps(local | {"data": {"train": {"path": path}}, "cache_dir": "cache"}))
    assert cli.run(["prepare", f"--config={config}", "--beam=--direct_num_workers=1"]) == 1
    assert f"{path}:3211: not valid JSON" in capsys.readouterr().err
    assert cli.run(["prepare", f"--config={config}", "--beam=", "--part=1/2"]) == 1
    assert "Beam shares out the work itself" in capsys.readouterr().err


@pytest.mark.core
def test_without_beam_processes_share_the_reading(config, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "apache_beam", None)
    with pytest.raises(tfseq.ConfigError, match='extra "beam"'):
        tfseq.prepare(config, beam=[])
    monkeypatch.setattr(tasks, "WORTH_PROCESSES", 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    tfseq.prepare(config)
    assert len(reads(tmp_path)) == 8
    monkeypatch.setattr(tasks, "WORTH_PROCESSES", 2**28)
    assert_as_online(config, tmp_path)
