"""How a config names a plug-in, and what caches and positions know of it."""

import pathlib
import sys

import pytest

import tfseq
from tests import support
from tfseq import cli
from tfseq.config import parse_config

CONFIG = """\
features:
  text: {tokenizer: {type: whitespace, vocabulary: words.txt}}
data:
  train:
    files: {text: text.txt}
    transforms:
      - type: "own:shout"
        rate: 0.5
"""
SHOUT = "def shout(examples, random, rate: float):\n    return {}\n"


@pytest.fixture
def own(module, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    return lambda text: module("own", text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rate:", "rat:", ":8: .*own:shout has no option 'rat'. Did you mean 'rate'"),
        ("rate: 0.5", "stage: text", ":7: .*needs the option rate"),
        ("0.5", "often", ":8: .*rate of the transform own:shout is 'often'.* number"),
        ("rate: 0.5", "rate: 0.5\n        stage: id", ":9: .*Make it text or ids"),
        ("own:shout", "own:shot", ":7: .*own:shot cannot be imported.*no attribute 'shot'"),
        ("own:shout", "absent:shout", ":7: .*No module named 'absent'.* PYTHONPATH"),
        ("own:shout", "min_word", ":7: .*Did you mean 'min_words'"),
    ],
)
def test_a_wrong_name_or_option_gives_its_line(own, old, new, message):
    own(SHOUT)
    pathlib.Path("config.yaml").write_text(CONFIG.replace(old, new))
    with pytest.raises(tfseq.ConfigError, match=message):
        tfseq.load_config("config.yaml")


def test_a_position_survives_an_edit_but_no_new_option_or_version(own, words):
    pathlib.Path("config.yaml").write_text(CONFIG)
    support.write_lines("text.txt", ["w1"])

    def keys(text, **overrides):
        own(text)
        split = tfseq.make_input_fn(tfseq.load_config("config.yaml", overrides)).split
        return split.fingerprints, split.cache_key

    position, cache = keys(SHOUT)
    assert keys(SHOUT) == (position, cache)
    edited_position, edited_cache = keys(f"# A comment.\n{SHOUT}")
    assert edited_position == position and edited_cache != cache
    assert keys(f"{SHOUT}shout.version = 2\n")[0] != position
    assert keys(SHOUT, **{"data.train.transforms.0.rate": 0.6})[0] != position


def test_a_format_is_read_again_only_after_an_edit(own, words):
    reader = "calls = []\ndef read(file):\n    calls.append(file)\n    yield {'text': 'w1'}\n"
    split = {"path": support.write_lines("any.bin", []), "format": "own:read"}
    config = {"features": {"text": words}, "data": {"train": split}}
    for text, was_read in ((reader, True), (reader, False), (reader.replace("w1", "w22"), True)):
        own(text)
        values = list(tfseq.make_input_fn(config).values("text"))
        assert bool(sys.modules["own"].calls) == was_read
    assert values == ["w22"]


def test_a_file_among_the_options_is_known_by_its_content(own, tmp_path):
    own("import pathlib\ndef shout(examples, random, rate: pathlib.Path):\n    return {}\n")
    fingerprints = []
    for folder, content in (("a", "x"), ("b", "x"), ("c", "y")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "list").write_text(content)
        (tmp_path / folder / "config.yaml").write_text(CONFIG.replace("0.5", "list"))
        (plugin,) = tfseq.load_config(f"{folder}/config.yaml").data.train.transforms
        assert plugin.files() == {"rate": str(tmp_path / folder / "list")}
        fingerprints.append(plugin.fingerprint)
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_only_the_command_line_adds_the_current_folder(module, words):
    module("own", SHOUT)
    pathlib.Path("config.yaml").write_text(CONFIG)
    with pytest.raises(tfseq.ConfigError, match="No module named 'own'"):
        tfseq.load_config("config.yaml")
    before, lines = list(sys.path), support.write_lines("lines", ["w1"])
    assert cli.run(["tokenize", "--config=config.yaml", f"--input={lines}", "--output=out"]) == 0
    assert sys.path == before


def test_a_models_folder_imports_on_use_and_never_from_itself(own, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "own.py").write_text("raise SystemExit('imported')")
    pathlib.Path("model/config.yaml").write_text(CONFIG.replace("own:", "model.own:"))
    (plugin,) = parse_config("model/config.yaml", model_dir="model").data.train.transforms
    try:
        with pytest.raises(tfseq.PluginError, match="never imported from a model's folder"):
            plugin.make()
    finally:
        sys.modules.pop("model", None)
