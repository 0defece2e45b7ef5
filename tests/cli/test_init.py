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
    monkeypatch.setattr(init, "_try_out", lambda *_, **__: None)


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
    assert bool(tfseq.load_config("config.yaml").holdout) == (name != "lines") or name in MORE_CASES


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_its_config_passes_check(name):
    assert run_init(*CASES[name][:2], "--output=elsewhere/first.yaml") == 0
    assert cli.run(["check", "--config=elsewhere/first.yaml", "--json=report.json"]) == 0
    train = json.loads(pathlib.Path("report.json").read_text())["splits"]["train"]
    held_out = train["dropped"].get("held_out", {"count": 0})["count"]
    assert train["kept"] == train["examples"] - held_out > 0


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
        ("Constraint_Train.csv Constraint_Val.csv Constraint_Test.csv", "train eval infer"),
        ("train.txt books.txt wiki.txt", "train train train"),
        ("MyTrainSet.csv MyDevSet.csv tst2013.csv", "train eval infer"),
        ("test-train.csv test-dev.csv", "train eval"),
        ("train/a.txt dev/b.txt", "train eval"),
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


def test_sides_pair_by_their_names():
    given = ["part1.de", "part10.de", "part10_mt.en", "part1_mt.en"]
    assert splits.sides(given, "part1.de")[1] == ["part1_mt.en", "part10_mt.en"]


@pytest.mark.parametrize(
    ("name", "first", "flags", "columns"),
    [
        ("a.tsv", "de\tfr", [], {"source": "de", "target": "fr"}),
        ("a.csv", "German,French", [], {"source": "German", "target": "French"}),
        ("a.csv", "Hallo,Hello", ["--noheader"], {"source": 0, "target": 1}),
        ("a.csv", "Satz,Ziel", ["--header"], {"source": "Satz", "target": "Ziel"}),
        ("a.csv", "Satz,Ziel", ["--columns=target=Satz"], {"source": "Ziel", "target": "Satz"}),
        ("a.tsv", "Geh.\tGo.", [], {"source": 0, "target": 1}),
        ("a.csv", "Hallo,Hello", [], None),
        ("a.tsv", "Satz\tZiel", [], None),
    ],
)
def test_a_first_row_is_never_guessed_away(untried, capsys, name, first, flags, columns):
    rows = table(first, lambda n, s: [f"{s} ba ko", s], "," if "," in first else "\t")
    assert run_init("translation", {name: rows}, *flags) == (0 if columns else 1)
    if columns:
        assert written()["data"]["train"]["columns"] == columns
    else:
        assert "--header or --noheader" in capsys.readouterr().err


def test_it_never_keeps_the_vocabulary_of_other_files(capsys):
    def spelt_with_bytes(text):
        tokenizer = tfseq.load_config("config.yaml").tokenizers["text"].load()
        return any(each.startswith(b"<0x") for each in tokenizer.tokenize([text]).values.numpy())

    assert run_init("language_model", {"a.txt": LINES}) == 0
    assert spelt_with_bytes("жук")
    pathlib.Path("config.yaml").unlink()
    assert run_init("language_model", {"b.txt": ["жук и пчела"]}) == 1
    assert "config.model exists" in capsys.readouterr().err
    assert run_init("language_model", {"b.txt": ["жук и пчела"]}, "--overwrite") == 0
    assert not spelt_with_bytes("жук")


def test_it_takes_two_languages_of_a_translation_memory(untried):
    unit = '<tu><tuv lang="de-DE"><seg>{}</seg></tuv><tuv lang="en-GB"><seg>{}</seg></tuv></tu>'
    units = map(unit.format, support.sentences(30), support.sentences(30, 1))
    assert run_init("translation", {"a.tmx": ["<tmx><body>", *units, "</body></tmx>"]}) == 0
    assert written()["data"]["train"]["columns"] == {"source": "de-de", "target": "en-gb"}
