import json
import pathlib

import pytest
import yaml

import tfseq
from tests import support
from tfseq import cli
from tfseq.cli import init
from tfseq.cli.init import splits

LINES = support.sentences(40, longest=8)


def table(header, row, between=","):
    return [*filter(None, [header]), *(between.join(row(n, line)) for n, line in enumerate(LINES))]


def records(make):
    return [json.dumps(make(n, line)) for n, line in enumerate(LINES)]


def chat(line):
    return [{"from": "human", "value": line}, {"from": "gpt", "value": line[::-1]}]


# The task, the files, and what data.train must say beside its path.
CASES = {
    "lines": (
        "translation",
        dict.fromkeys(["train.de", "train.en", "dev.en", "dev.de"], LINES),
        {"files": {"source": "train.de", "target": "train.en"}},
    ),
    "csv": (
        "classification",
        {"a.csv": table("Nr;Satz;Art;Jahr", lambda n, s: [f"{n}", s, "xy"[n % 2], "2020"], ";")},
        {"delimiter": ";", "columns": {"text": "Satz", "label": "Art"}},
    ),
    "conll": (
        "tagging",
        {"eng.train": ["".join(f"{w} X {'OB'[len(w) > 2]}\n" for w in s.split()) for s in LINES]},
        {"format": "conll", "columns": {"text": 0, "tags": 2}},
    ),
    "prompts": (
        "language_model",
        {"a.jsonl": records(lambda n, s: {"output": s, "input": "", "instruction": s})},
        {"columns": {"prompt": "instruction", "context": "input", "completion": "output"}},
    ),
    "chat": (
        "chat",
        {"a.jsonl": records(lambda n, s: {"id": n, "turns": chat(s)})},
        {"columns": {"messages": "turns"}},
    ),
}
MORE_CASES = {
    "nested": (
        "translation",
        {"a.jsonl": records(lambda n, s: {"id": str(n), "t": {"de": s, "fr": f"{s} ba"}})},
        {"columns": {"source": "t.de", "target": "t.fr"}},
    ),
    "tabs": (
        "translation",
        {"a.txt": table(None, lambda n, s: [str(n), s, s], "\t")},
        {"format": "tsv", "header": False, "columns": {"source": 1, "target": 2}},
    ),
    "no header": (
        "classification",
        {"a.csv": table(None, lambda n, s: ["xy"[n % 2], s])},
        {"header": False, "columns": {"text": 1, "label": 0}},
    ),
    "pairs": (
        "classification",
        {"a.tsv": table("label\tpremise\thypothesis", lambda n, s: [str(n % 3), s, s], "\t")},
        {"columns": {"first": "premise", "second": "hypothesis", "label": "label"}},
    ),
    "lists": (
        "tagging",
        {"a.jsonl": records(lambda n, s: {"y": [0] * len(s.split()), "x": s.split()})},
        {"columns": {"text": "x", "tags": "y"}},
    ),
    "text": ("language_model", {"a: #1.txt": LINES}, {"files": {"text": "a: #1.txt"}}),
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def untried(monkeypatch):
    monkeypatch.setattr(init, "_try_out", lambda *_: None)


def run_init(task, files, *flags):
    paths = [support.write_lines(name, lines) for name, lines in files.items()]
    return cli.run(["init", *paths, f"--task={task}", *flags])


def written(path="config.yaml"):
    return yaml.safe_load(pathlib.Path(path).read_text())


@pytest.mark.parametrize("name", CASES | MORE_CASES)
def test_it_finds_the_columns(untried, name):
    task, files, expected = (CASES | MORE_CASES)[name]
    assert run_init(task, files) == 0
    train = written()["data"]["train"]
    assert {key: train[key] for key in train if key != "path"} == expected
    assert tfseq.load_config("config.yaml").has_data("eval") == (name == "lines")


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_its_config_passes_check(name):
    assert run_init(*CASES[name][:2], "--output=elsewhere/first.yaml") == 0
    assert cli.run(["check", "--config=elsewhere/first.yaml", "--json=report.json"]) == 0
    train = json.loads(pathlib.Path("report.json").read_text())["splits"]["train"]
    assert train["kept"] == train["examples"] > 0


def test_flags_replace_its_guesses_and_nothing_is_overwritten(untried, small_model, capsys):
    task, files, _ = CASES["csv"]
    assert (
        run_init(task, files, "--columns=label=Jahr", f"--tokenizer={small_model}", "--set=seed=3")
        == 0
    )
    config = written()
    assert config["data"]["train"]["columns"] == {"text": "Satz", "label": "Jahr"}
    assert (config["features"]["text"]["tokenizer"]["model"], config["seed"]) == (small_model, 3)
    assert run_init(task, files) == 1 and written() == config
    for flag, message in [
        ("--columns=label=Jar", "Did you mean 'Jahr'"),
        ("--columns=lable=Jahr", "names lable"),
        ("--encoding=utf-9", "no text encoding"),
        ("--task=chat", "none of its columns looks like the messages"),
    ]:
        assert run_init(task, files, "--overwrite", flag) == 1
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("bank-train.csv bank.csv", "train eval"),
        ("a.conll a.testb.conll emerging.dev.conll", "train infer eval"),
        ("protest.txt devices.txt newstest2014.txt", "train train eval"),
        ("train/0.pq test/0.pq", "train eval"),
        ("dev.txt", "train"),
    ],
)
def test_names_tell_the_splits(names, expected):
    found = {path: mode for mode, own in splits.by_split(names.split()).items() for path in own}
    assert [found[name] for name in names.split()] == expected.split()


def test_sides_go_by_their_endings_or_else_in_turn():
    assert splits.sides(["1.en.gz", "1.de.gz"], "t.de.gz") == (["1.de.gz"], ["1.en.gz"])
    assert splits.sides(["tgt-val.txt", "src-val.txt"], "src-train.txt")[0] == ["src-val.txt"]
    assert splits.sides(["b", "a", "d", "c"], "b") == (["b", "d"], ["a", "c"])
    with pytest.raises(tfseq.ConfigError, match="a target file for each source"):
        splits.sides(["a.de", "a.en", "b.de"], "a.de")
