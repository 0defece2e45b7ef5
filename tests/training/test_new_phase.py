"""A run whose mix changes, and the examples behind its updates."""

import csv
import json
import shutil

import pytest
import yaml

import tfseq
from tests import support
from tests.stored.epochs_v2 import STORED
from tests.training import runs
from tfseq import cli
from tfseq.training import checkpoints, history

pytestmark = pytest.mark.slow


def lines_of(model_dir, updates):
    config = tfseq.load_config(model_dir / "resolved_config.yaml")
    return [
        [each.place for each in history.examples_of(str(model_dir), config, x)] for x in updates
    ]


@pytest.mark.core
def test_a_released_run_takes_a_new_corpus_and_a_doubled_budget(tmp_path, capsys):
    stored = shutil.copytree(STORED, tmp_path / "stored")
    model, rows = stored / "model", support.read_lines(stored / "texts.csv")
    saved = model / "resolved_config.yaml"
    config = yaml.safe_load((stored / "config.yaml").read_text())
    support.write_lines(stored / "more.csv", [rows[0], *rows[:0:-1][:20]])
    old = config["data"]["train"]
    config["data"]["train"] = {"corpora": [old, old | {"path": "more.csv", "name": "more"}]}
    config["batching"] = {
        key: 2 * x if "max" in key else x for key, x in config["batching"].items()
    }
    path = runs.write_config(stored / "new.yaml", config)
    train = ["train", f"--config={path}", f"--model_dir={model}", "--strategy=one_device"]

    assert cli.run([*train, "--updates=9"]) == 1
    advice = capsys.readouterr().err
    printed = yaml.safe_load(advice.partition("--new_phase, or add these lines to data.train:")[2])
    assert (
        printed["phases"][0]["until"]["position"]
        == checkpoints.read_state(checkpoints.latest(str(model))).position
    )
    assert cli.run([*train, "--updates=12", "--new_phase"]) == 0
    assert yaml.safe_load(saved.read_text())["data"]["train"]["phases"] == printed["phases"]
    # The same config goes on, with the flag or without, and so does one that has the lines.
    assert cli.run([*train, "--updates=14", "--new_phase"]) == 0
    config["data"]["train"] |= printed
    runs.write_config(stored / "new.yaml", config)
    assert cli.run([*train, "--updates=24"]) == 0
    assert len(yaml.safe_load(saved.read_text())["data"]["train"]["phases"]) == 2

    updates = lines_of(model, range(1, 25))
    assert max(map(len, updates[12:])) > max(map(len, updates[:7]))
    batches = support.as_numpy(tfseq.make_input_fn(path)().take(24))
    locate = tfseq.make_input_fn(path).locate
    assert updates == [
        [locate(x).place for x in sorted(support.indices([each]))] for each in batches
    ]
    last_epoch = batches[-1]["position"][0]
    seen = support.indices(each for each in batches if each["position"][0] < last_epoch)
    kept = [len(row["text"].encode()) >= 5 for row in csv.DictReader(rows)]
    assert last_epoch > 0 and [seen.count(x) for x in range(len(kept))] == [
        last_epoch * each for each in kept
    ]


def test_corpora_that_are_dropped_or_moved_and_new_transforms_go_into_phases(small_model, tmp_path):
    corpora = []
    for name in "abc":
        (tmp_path / name).mkdir()
        corpora.append(runs.write_corpus(tmp_path / name, 30, seed=ord(name)) | {"name": name})

    def trainer(updates, new_phase=False, **train):
        config = runs.settings(small_model, train, training={"updates": updates})
        return tfseq.Trainer(config, tmp_path / "model", new_phase=new_phase)

    trainer(2, corpora=corpora[:2]).run()
    weighted = [corpora[2] | {"weight": 3}, corpora[1] | {"weight": 1}]
    resumed = trainer(4, True, corpora=weighted, transforms=["copies"])
    assert resumed.input_fn.config.as_written()["data"]["train"]["phases"][1] == {
        "weights": {"c": 3, "b": 1},
        "transforms": [{"type": "copies"}],
    }
    assert resumed.input_fn.phases[1].split.quotas == [0, 15, 45]
    with pytest.raises(tfseq.CheckpointError, match="--restart_data to keep .* its start.$"):
        tfseq.Trainer(
            runs.settings(small_model, corpora[:2]) | {"seed": 9},
            tmp_path / "model",
            new_phase=True,
        )


def test_a_corpus_that_has_grown_is_not_begun_again_as_a_new_one(settings, unbroken, tmp_path):
    config, more = settings(), runs.write_corpus(tmp_path, 9, seed=5)["files"]
    files = {name: [path, more[name]] for name, path in config["data"]["train"]["files"].items()}
    with pytest.raises(tfseq.CheckpointError, match=r"list the new files as another\.$"):
        tfseq.Trainer(config | {"data": {"train": {"files": files}}}, unbroken, new_phase=True)


def test_show_prints_an_update_from_one_pool(settings, unbroken, capsys, monkeypatch):
    input_fn = tfseq.make_input_fn(settings())
    batch = support.as_numpy(input_fn().take(9))[-1]
    planned, plan = [], type(input_fn.batcher).plan
    monkeypatch.setattr(type(input_fn.batcher), "plan", lambda *x: planned.append(1) or plan(*x))
    assert cli.run(["show", f"--model_dir={unbroken}", "--update=9"]) == 0
    examples = map(input_fn.locate, sorted(support.indices([batch])))
    expected = [
        f"{x.place}\n  source: {x.text['source']}\n  target: {x.text['target']}\n" for x in examples
    ]
    assert capsys.readouterr().out == "".join(expected) and len(planned) == 1


def test_check_shows_each_phase(small_model, tmp_path, capsys):
    (tmp_path / "b").mkdir()
    corpora = [
        runs.write_corpus(tmp_path),
        runs.write_corpus(tmp_path / "b", 20, 1) | {"name": "<b>"},
    ]
    phases = [{"corpora": [0], "until": {"passes": {0: 2}}}, {"weights": {0: 1, "<b>": 1}}]
    config = runs.settings(small_model, {"corpora": corpora, "phases": phases})
    config["data"]["eval"] = {"holdout": 5}
    path = runs.write_config(tmp_path / "config.yaml", config)
    reports = [f"--{kind}={tmp_path / kind}" for kind in ("json", "html")]
    assert cli.run(["check", f"--config={path}", *reports]) == 0
    first, second = json.loads((tmp_path / "json").read_text())["splits"]["train"]["phases"]
    assert (first["updates"], first["corpora"]["0"]["passes"], second["first_update"]) == (
        10,
        2,
        11,
    )
    assert second["corpora"]["<b>"]["passes"] == 2
    assert second["corpora"]["<b>"]["share"] == pytest.approx(0.5, abs=0.03)
    assert "Phases, with estimated updates" in capsys.readouterr().out
    page = (tmp_path / "html").read_text()
    assert "Shares of the tokens in each phase" in page and "&lt;b&gt; 5" in page
