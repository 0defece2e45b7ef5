import pathlib

import pytest

import tfseq
from tfseq import cli

TEXT = """\
features:
  source: &ids {type: ids, max_length: 16}
  target: *ids
data:
  train: {path: train.tsv}
  eval:
    corpora:
      - {path: a.tsv}
      - path: b.tsv
        columns:
          source: 0
    batching:
      max_tokens: 64
batching:
  method: sorted
  max_tokens: 100
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pathlib.Path("configs").mkdir()
    pathlib.Path("configs/a.yaml").write_text(TEXT)
    return "configs/a.yaml"


@pytest.mark.parametrize("source", [str, tfseq.load_config], ids=["file", "loaded"])
def test_an_override_equals_the_edited_file(path, tmp_path, source):
    overrides = {
        "batching.max_tokens": 8192,
        "features.source.max_length": 8,
        "training.updates": 3,
        "data.train.path": "other.tsv",
        "data.eval.corpora.1.path": pathlib.Path("c.tsv"),
    }
    found = tfseq.load_config(source(path), overrides=overrides)
    edited = TEXT.replace("100", "8192").replace(
        "&ids {type: ids, max_length: 16}", "{type: ids, max_length: 8}"
    )
    edited = edited.replace("*ids", "{type: ids, max_length: 16}").replace(
        "train.tsv", "../other.tsv"
    )
    pathlib.Path(path).write_text(edited.replace("b.tsv", "../c.tsv") + "training: {updates: 3}")
    assert found == tfseq.load_config(path)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("batching.max_token", 1, "^override batching.max_token: .*Did you mean 'max_tokens'"),
        ("batching.max_tokens", -1, "^override batching.max_tokens: .*found -1"),
        ("bathcing.max_tokens", 1, "with override bathcing.max_tokens: .*Did you mean 'batching'"),
        ("batching.sort_by", "sorce", "^override batching.sort_by: .*Did you mean 'source'"),
        ("batching.max_tokens.x", 1, "batching.max_tokens is 100, which has no keys"),
        ("data.eval.corpora.2.path", "x", "data.eval.corpora is a list of 2"),
        ("batching..x", 1, "write a key such as"),
    ],
)
def test_a_bad_override_is_named(path, key, value, message):
    with pytest.raises(tfseq.ConfigError, match=message):
        tfseq.load_config(path, overrides={key: value})


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("max_tokens: 64", "max_tokens: 64\n      sort_by: nothing", 14),
        ("max_tokens: 64", "method: packed\n      max_tokens: 8", 14),
        ("source: 0", "source: 0\n          sorce: 1", 12),
        ("- path: b.tsv", "- path: b.tsv\n        on_error: skip", 10),
        ("method: sorted", "method: sorted\n  boundaries: [3]", 16),
        ("target: *ids", "target: *ids\n  position: {type: number}", 4),
        ("target: *ids", "target: *ids\ntask: translation", 4),
        ("target: *ids", "target: *ids\nwindows: {length: 9}", 4),
    ],
)
def test_a_rule_that_spans_sections_gives_the_line_of_its_key(path, old, new, line):
    pathlib.Path(path).write_text(TEXT.replace(old, new))
    with pytest.raises(tfseq.ConfigError, match=f"^{path}:{line}: "):
        tfseq.load_config(path)


@pytest.mark.parametrize(
    "command",
    ["vocab", "tokenize", "detokenize", "check", "train", "evaluate", "predict", "export"],
)
def test_every_command_checks_what_set_says(path, command, capsys):
    further = {"train": ["--model_dir=m"], "export": ["--model_dir=m", "--output=o"]}
    further["evaluate"] = further["predict"] = further["train"]
    arguments = [command, f"--config={path}", *further.get(command, []), "--set", "seed=2"]
    for given, message in (
        ("seed=[1]", "override seed: seed: found [1]"),
        ("seed", "KEY=VALUE"),
        ("a=[", "YAML"),
    ):
        assert cli.run([*arguments, "--set", given]) == 1
        assert message in capsys.readouterr().err
