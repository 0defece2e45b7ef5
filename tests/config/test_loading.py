import pytest

import tfseq

TEXT = """\
features:
  source: {tokenizer: {type: sentencepiece, model: sp.model}}
data:
  train:
    files: {source: ../train.de}
batching:
  max_tokens: 100
"""
IDS = {"type": "ids", "max_length": 16}


def load(folder, content):
    path = folder / "config.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return tfseq.load_config(path)


def test_paths_are_relative_to_the_file_or_for_a_dict_to_the_cwd(tmp_path, monkeypatch):
    config = load(tmp_path, TEXT)
    assert config.features["source"].tokenizer.model == str(tmp_path / "sp.model")
    assert config.split("train").corpora[0].files == {
        "source": (str(tmp_path.parent / "train.de"),)
    }
    monkeypatch.chdir(tmp_path)
    assert tfseq.load_config({"features": {"a": IDS}, "cache_dir": "c"}).cache_dir == str(
        tmp_path / "c"
    )


def test_a_file_from_windows_and_a_dump_give_the_same_config(tmp_path):
    config = load(tmp_path, TEXT)
    assert load(tmp_path, TEXT.replace("\n", "\r\n").encode("utf-8-sig")) == config
    assert tfseq.load_config(config.model_dump(mode="json")) == config


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "max_tokens",
            "max_token",
            "yaml:7: batching: unknown key 'max_token'. Did you mean 'max_tokens'",
        ),
        ("files", "file", "yaml:5: data.train: unknown key 'file'. Did you mean 'files'"),
        ("files: {source: ../train.de}", "bathcing: {}", "Did you mean 'batching'"),
        ("model:", "modle:", "yaml:2: features.source.tokenizer: .* Did you mean 'model'"),
        ("100", "-1", "yaml:7: batching.max_tokens: found -1"),
        ("100", "100\n  sort_by: sorce", "yaml:8: batching.sort_by is 'sorce'"),
        ("100", "yes", "yaml:7: .*found true"),
        ("100", "100\n  max_tokens: 5", "yaml:8: 'max_tokens' is already set on line 7"),
        ("  max_tokens", "\tmax_tokens", "yaml:7: not valid YAML"),
        ("{source: ..", "{sorce: ..", "names 'sorce', .* Did you mean 'source'"),
        ("sentencepiece", "bpe", "yaml:2: .*'sentencepiece'"),
        (TEXT, "", "holds no settings"),
    ],
)
def test_a_fault_gives_its_line_and_remedy(tmp_path, old, new, message):
    with pytest.raises(tfseq.ConfigError, match=message):
        load(tmp_path, TEXT.replace(old, new))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"batching": {"max_tokens_per_device": 9}}, "Add max_tokens or max_sentences"),
        ({"batching": {"boundaries": [9, 9]}}, "must increase"),
        ({"batching": {"bin_batches": 5}}, "needs method: sorted and max_sentences"),
        ({"batching": {"sort_by": "b"}}, "sort_by is 'b'"),
        (
            {"batching": {"method": "packed", "max_sentences": 8}},
            "does not apply to method: packed",
        ),
        ({"batching": {"method": "packed"}, "features": {"a": {"type": "ids"}}}, "a.max_length"),
        ({"batching": {"fixed_shapes": 2, "max_tokens": 100}}, "Raise it to 128"),
        ({"features": {"a": {"type": "ids", "pad_to": 5000}}}, "not one row fits max_tokens"),
        ({"features": {"a": {**IDS, "eos": True}}}, "eos does not apply"),
        ({"features": {"a": IDS, "index": {"type": "number"}}}, "already use this name"),
        ({"features": {"a": {}}}, "needs a tokenizer"),
        ({"task": "translation"}, "needs a text feature named source"),
        ({"data": {"eval": {"path": "a.tsv", "on_error": "skip"}}}, "eval drops nothing"),
        ({"data": {"train": [{"path": "a.tsv", "weight": 1}, {"path": "b.tsv"}]}}, "all or none"),
    ],
)
def test_settings_at_odds_are_refused(settings, message):
    with pytest.raises(tfseq.ConfigError, match=message):
        tfseq.load_config({"features": {"a": IDS}, **settings})


def test_a_missing_config_is_named(tmp_path):
    with pytest.raises(tfseq.ConfigError, match="Cannot read .*absent.yaml"):
        tfseq.load_config(tmp_path / "absent.yaml")
