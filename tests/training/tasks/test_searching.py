"""`predict` with lists, scores, samples and pipes; and `tfseq score`."""

import concurrent.futures
import io
import json
import os

import numpy as np
import pytest

import tfseq
from tests import support
from tests.training import runs
from tfseq import cli

pytestmark = pytest.mark.slow


@pytest.fixture
def run(unbroken, capsysbinary):
    def lines_of(command, *flags, model_dir=unbroken):
        assert cli.run([command, f"--model_dir={model_dir}", *flags]) == 0
        return capsysbinary.readouterr().out.decode().split("\n")[:-1]

    return lines_of


@pytest.mark.core
def test_the_scores_come_in_order_and_add_up_to_the_loss(run, corpus, unbroken):
    source, target = corpus["files"].values()
    found = np.loadtxt(run("score", f"--input={source}", f"--targets={target}", "--lengths"))
    scores = run("evaluate", f"--input={source}", f"--reference={target}", "--beam_size=1")
    assert -found[:, 0].sum() / found[:, 1].sum() == pytest.approx(
        json.loads(scores[0])["loss"], abs=1e-3
    )

    task = tfseq.load_trained(unbroken)
    alone = task.config.as_written() | {"data": {"eval": corpus}, "batching": {"max_sentences": 1}}
    for batch in tfseq.make_input_fn(alone, "eval")().take(5):
        total, count = task.loss(batch, training=False)
        np.testing.assert_allclose(found[batch["index"][0]], [-total, count], atol=1e-3)


def test_lists_are_in_order_of_their_scores(run, tmp_path):
    source = support.write_lines(tmp_path / "a", ["ba de", "", "ki lo mu"])
    rows = [x.split("\t") for x in run("predict", f"--input={source}", "--n_best=5", "--scores")]
    assert len(rows) == 15 and rows[5:10] == [["0.0000", "0.0000", ""]] * 5
    for own in (rows[:5], rows[10:]):
        totals, scores = np.array([each[:2] for each in own], float).T
        assert (np.diff(scores) <= 0).all() and len({tuple(each) for each in own}) == 5
        np.testing.assert_allclose(totals / scores, np.round(totals / scores), atol=0.01)


def test_samples_follow_the_seed_and_the_line_but_not_the_batches(run, tmp_path, monkeypatch):
    lines = [*support.sentences(30, 5, longest=4), "ba", "ba"]
    source, flags = support.write_lines(tmp_path / "a", lines), ["--temperature=0.9", "--n_best=2"]
    found = run("predict", f"--input={source}", *flags)
    assert len(found) == 64 and len(set(found[-4:])) == 4
    assert run("predict", f"--input={source}", *flags, "--seed=9") != found
    with open(source, "rb") as file:
        monkeypatch.setattr("tfseq.support.files.PIECE_BYTES", 100)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(file))
        assert run("predict", *flags, "--set=batching.max_sentences=3") == found


def test_a_pipe_is_answered_line_by_line(run, unbroken, tmp_path, monkeypatch):
    lines = ["ba de", "", "ki lo mu"]
    expected = run("predict", f"--input={support.write_lines(tmp_path / 'a', lines)}")
    given, asking, answers, written = map(os.fdopen, [*os.pipe(), *os.pipe()], ["rb", "wb"] * 2)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(given))
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(written))

    def converse(line):
        asking.write(f"{line}\n".encode())
        asking.flush()
        return answers.readline().decode()

    with concurrent.futures.ThreadPoolExecutor() as threads, asking:
        status = threads.submit(cli.run, ["predict", f"--model_dir={unbroken}"])
        found = [threads.submit(converse, line).result(60) for line in lines]
    assert status.result() == 0 and found == [f"{each}\n" for each in expected]


def test_a_tag_that_was_never_trained_is_refused(small_model, corpus, tmp_path, capsysbinary, run):
    corpora = [corpus | {"constants": {"tag": tag}} for tag in ("ba", "de")]
    config = runs.settings(small_model, corpora, training={"updates": 1})
    config["features"]["source"]["template"] = "{tag} {source}"
    tfseq.Trainer(config, tmp_path).run()
    flags = [f"--input={corpus['files']['source']}", "--beam_size=1"]
    assert (
        len(run("predict", *flags, "--set=data.infer.constants.tag=de", model_dir=tmp_path)) == 60
    )
    bad = ["predict", f"--model_dir={tmp_path}", *flags, "--set=data.infer.constants.tag=ki"]
    assert cli.run(bad) == 1 and b"Choose from 'ba', 'de'" in capsysbinary.readouterr().err
