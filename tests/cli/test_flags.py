"""Wrong flags, and what a command does before it runs."""

import os
import pathlib
import shutil
import subprocess
import sys

import pytest

from tfseq import cli

STORED = pathlib.Path(__file__).parents[1] / "stored" / "v1"
# Each command with flags that would work. A wrong value then replaces one of them.
WORKING = {
    "demo": {"directory": "demo"},
    "vocab": {"input": "corpus.txt", "output": "sp.model"},
    "tokenize": {"config": "config.yaml", "input": "corpus.txt", "output": "out"},
    "detokenize": {"config": "config.yaml", "input": "corpus.txt", "output": "out"},
    "check": {"config": "config.yaml", "json": "out", "html": "page"},
    "train": {"config": "config.yaml", "model_dir": "model"},
    "evaluate": {"model_dir": "model", "input": "corpus.txt", "reference": "corpus.txt"},
    "predict": {"model_dir": "model", "config": "config.yaml", "input": "corpus.txt"},
    "export": {"model_dir": "model", "output": "out"},
    "convert": {"config": "nematus.json", "output": "out", "data_dir": "."},
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    pathlib.Path("nematus.json").write_text('{"maxlen": 9, "datasets": ["a", "b"]}')


@pytest.mark.parametrize("command", WORKING)
def test_a_path_that_cannot_work_gives_a_message(folder, capfd, command):
    for key in WORKING[command]:
        for wrong in ("nosuch://a/b", "caf\udce9", "x" * 300 + "/a"):
            flags = [f"--{name}={each}" for name, each in (WORKING[command] | {key: wrong}).items()]
            if key == "data_dir" and wrong.startswith("x"):
                continue  # A folder that lacks a file is passed over.
            assert cli.run([command, *flags]) == 1, flags
            assert "error: " in capfd.readouterr().err


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--max_minutes=nan", "Give a number"),
        ("--cpu_devices=99999999999", "range"),
        ("--flagfile=export/saved_model.pb", "must be UTF-8"),
        ("--flagfile=absent", "absent"),
        ("--flagfile=model", "model"),
    ],
)
def test_a_wrong_value_gives_a_message(folder, capfd, flag, message):
    assert cli.run(["train", "--model_dir=model", flag]) in (1, 2)
    assert message in capfd.readouterr().err


def test_a_repeated_flag_draws_a_warning_and_the_last_wins(folder, capfd):
    pathlib.Path("b").write_text("one line\n")
    assert cli.run(["tokenize", "--config=config.yaml", "--input=a", "--input", "b"]) == 0
    printed = capfd.readouterr()
    assert "warning: --input is given 2 times. Only the last counts: b" in printed.err
    assert printed.out.count("\n") == 1
    assert cli.run(["convert", *["--config=nematus.json"] * 2, "--output=new.yaml"]) == 0
    assert "warning" not in capfd.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "check"])
def test_tensorflow_starts_quietly_and_spares_the_gpu(tmp_path, command):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Synthetic (UUID: GPU-0)'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    program = (
        f"import os; from tfseq import cli; from tfseq.cli import {command} as command\n"
        "keys = 'TF_FORCE_GPU_ALLOW_GROWTH', 'CUDA_VISIBLE_DEVICES'\n"
        "command.run = lambda flags: print(*map(os.environ.get, keys))\n"
        "cli.main()"
    )
    flag = "--model_dir=m" if command == "train" else "--config=c"
    environment = {key: each for key, each in os.environ.items() if not key.startswith("TF_")}
    # No machine has this GPU, so TensorFlow finds none.
    environment |= {"PATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": "99"}
    done = subprocess.run(
        [sys.executable, "-c", program, command, flag],
        env=environment,
        capture_output=True,
        text=True,
    )
    if command == "train":
        (line,) = done.stderr.splitlines()
        assert line.startswith("warning: nvidia-smi lists a GPU") and done.stdout == "true 99\n"
    else:
        assert (done.stderr, done.stdout) == ("", "true -1\n")
