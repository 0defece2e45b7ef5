"""Finding the files, the special ids, and what is refused."""

import gzip
import json
import re
import shutil
import sys

import pytest

import tfseq
from tests import support
from tests.tokenizers.huggingface import families
from tfseq.training import checkpoints, model_dir


def spec_of(family):
    return json.loads(families.FAMILIES[family]().to_str())


def config_of(model, **more):
    return {"features": {"text": {"tokenizer": {"type": "huggingface", "model": model, **more}}}}


def load(model, **more):
    return tfseq.load_tokenizer({"type": "huggingface", "model": model, **more})


def roles(tokenizer):
    return tokenizer.bos_id, tokenizer.eos_id, tokenizer.pad_id


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "source").mkdir()
    families.saved(families.FAMILIES["roberta"](), tmp_path / "source")
    return tmp_path / "source"


@pytest.fixture
def hub(folder, monkeypatch):
    """Serves the folder as version v1 of one model."""
    hub = pytest.importorskip("huggingface_hub")
    name = f"owner/{folder.parent.name}"

    def download(repo_id, filename, revision):
        if (repo_id, revision) != (name, "v1"):
            raise OSError("404:\nno such model.")
        if not (folder / filename).exists():
            raise hub.errors.LocalEntryNotFoundError(filename)
        return str(folder / filename)

    monkeypatch.setattr(hub, "hf_hub_download", download)
    return f"hf://{name}"


def test_special_ids_come_from_the_keys_then_the_config_then_the_post_processor(folder):
    assert roles(load(folder)) == (0, 2, 1)
    saved = {"bos_token": None, "eos_token": {"content": "<unk>"}, "pad_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(saved))
    assert roles(load(folder)) == roles(load(folder / "tokenizer.json")) == (0, 3, 2)
    assert roles(load(folder, bos_token="</s>", pad_token="<s>")) == (2, 3, 0)
    with pytest.raises(tfseq.VocabularyError, match="no token '<eos>'.*Set `eos_token`"):
        load(folder, eos_token="<eos>")


def test_the_fingerprint_and_ids_follow_the_rules_but_not_how_the_file_is_saved(folder):
    tokenizer, spec = load(folder), spec_of("roberta")
    spec["model"]["merges"] = list(map(" ".join, spec["model"]["merges"]))
    (folder / "older.json").write_text(json.dumps(spec))
    texts = ["ba ko  dä"]
    assert load(folder / "older.json").encode(texts).to_list() == tokenizer.encode(texts).to_list()

    cut = spec_of("roberta") | {"truncation": {"max_length": 2}, "padding": {"strategy": {}}}
    text = json.dumps(cut, indent=1, sort_keys=True).replace("\n", "\r\n")
    (folder / "a.json").write_bytes(text.encode("utf-16"))
    (folder / "b.json.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    for name in ("a.json", "b.json.gz"):
        assert load(folder / name).fingerprint == tokenizer.fingerprint
    assert load(folder / "a.json").encode(texts).to_list() == tokenizer.encode(texts).to_list()

    spec = spec_of("roberta")
    spec["model"]["merges"].pop()
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    others = load(folder), load(folder / "a.json", eos_token="<s>")
    assert len({each.fingerprint for each in (tokenizer, *others)}) == 3


@pytest.mark.parametrize("is_on_hub", [False, True])
def test_a_models_folder_needs_neither_the_hub_nor_the_source(folder, hub, tmp_path, is_on_hub):
    (folder / "tokenizer_config.json").write_text('{"eos_token": "<unk>"}')
    config = tfseq.load_config(config_of(hub, revision="v1") if is_on_hub else config_of(folder))
    original = config.tokenizers["text"].load()
    model_dir.save_config(str(tmp_path / "model"), config)
    shutil.rmtree(folder)
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    for _ in range(2):
        kept = model_dir.read_config(str(moved))
        tokenizer = kept.tokenizers["text"].load()
        assert (tokenizer.fingerprint, tokenizer.eos_id) == (original.fingerprint, 3)
        model_dir.save_config(str(moved), kept)


def test_the_hub_needs_no_config_and_its_failures_are_explained(hub, monkeypatch, caplog):
    assert roles(load(hub, revision="v1")) == (0, 2, 1)
    assert "neither in reach nor in the cache" in caplog.text
    with pytest.raises(tfseq.VocabularyError, match="tokenizer.json of hf://.*404: no such model"):
        load(hub, revision="v2")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(tfseq.VocabularyError, match="pip install huggingface_hub"):
        load(hub)
    with pytest.raises(tfseq.ConfigError, match="revision.*needs a model such as hf://"):
        load("tokenizer.json", revision="v1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        ("", "not valid JSON"),
        ('{"model": {"vocab": {"a"', "not valid JSON"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git-lfs|Git LFS"),
        ("[" * 50_000, "not valid JSON"),
        ("[]", "no JSON object"),
        ('{"a": 0, "b": 1}', "is not a tokenizer.json"),
        ('{"model": {"type": "BPE"}}', "damaged: it lacks 'vocab'"),
        ('{"model": {"vocab": {"a": 0}, "merges": ["a b"]}}', "damaged: it lacks 'b'"),
        ('{"model": {"vocab": {"a": "x"}, "merges": []}}', "damaged"),
        ('{"model": {"vocab": {"a": 0, "b": 0}, "merges": []}}', "one id, 0, for both"),
        ('{"model": {"vocab": {"a": 4000000000}, "merges": []}}', "far beyond"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "tokenizer.json").write_text(content)
    with pytest.raises(tfseq.VocabularyError, match=rf"tokenizer\.json.*({message})"):
        tfseq.load_config(config_of(tmp_path))


@pytest.mark.parametrize(
    ("family", "part", "change", "named"),
    [
        ("roberta", "model", {"type": "WordLevel"}, "model 'WordLevel'"),
        ("roberta", "model", {"dropout": 0.1}, "dropout 0.1"),
        ("roberta", "model", {"end_of_word_suffix": "</w>"}, "end_of_word_suffix '</w>'"),
        ("smollm", "model", {"ignore_merges": True}, "ignore_merges"),
        ("xlmr", "model", {"byte_fallback": True}, "Unigram with byte_fallback"),
        ("bert", "normalizer", {"type": "Nmt"}, "normalizer 'Nmt'"),
        ("bert", "pre_tokenizer", {"type": "UnicodeScripts"}, "pre_tokenizer 'UnicodeScripts'"),
        ("bert", "decoder", {"type": "CTC"}, "decoder 'CTC'"),
        ("bert", "post_processor", {"type": "Other"}, "post_processor 'Other'"),
        ("bert", "post_processor", {"cls": ["<s>", 9999]}, "the id 9999"),
        ("bert", "normalizer", {"type": "Replace", "pattern": {"Regex": "a$"}}, "pattern 'a$'"),
        ("bert", "added_tokens", {"single_word": True}, "single_word, which the added token 'Ku'"),
    ],
)
def test_what_cannot_be_run_exactly_is_refused_when_the_config_loads(
    tmp_path, family, part, change, named
):
    spec = spec_of(family)
    changed = spec[part]
    if part == "added_tokens":
        changed = next(each for each in changed if not each["special"])
    changed.update(change)
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    with pytest.raises(tfseq.VocabularyError, match=f"{re.escape(named)}.*cannot run that exactly"):
        tfseq.load_config(config_of(tmp_path))


def write_beside(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def test_the_other_files_of_a_folder_add_tokens_and_name_their_roles(folder):
    size, spec = load(folder).vocab_size, spec_of("roberta")
    write_beside(folder, tokenizer=spec | {"padding": {"pad_token": "<unk>"}})
    assert load(folder).pad_id == 3
    write_beside(folder, special_tokens_map={"eos_token": {"content": "<end>"}})
    assert roles(load(folder)) == (0, size, 3)
    added = {str(size + 1): {"content": "<end>", "special": True}, str(size): {"content": "bako"}}
    write_beside(folder, tokenizer_config={"added_tokens_decoder": added, "pad_token": "<end>"})
    tokenizer = load(folder)
    assert (roles(tokenizer), tokenizer.vocab_size) == ((0, 2, size + 1), size + 2)
    assert tokenizer.encode(["bako"]).to_list() == [[size]]


def test_the_config_s_options_replace_those_of_the_normalizer(tmp_path):
    reference = families.FAMILIES["bert"]()
    families.saved(reference, tmp_path)
    write_beside(tmp_path, tokenizer_config={"do_lower_case": False, "strip_accents": False})
    before = reference.encode("BA bä", add_special_tokens=False).ids
    reference.normalizer.lowercase = reference.normalizer.strip_accents = False
    after = reference.encode("BA bä", add_special_tokens=False).ids
    assert load(tmp_path).encode(["BA bä"]).to_list() == [after] != [before]
    assert load(tmp_path, as_is=True).encode(["BA bä"]).to_list() == [before]


def test_a_model_and_a_position_outlive_the_reading_of_the_whole_folder(folder, tmp_path, caplog):
    write_beside(folder, special_tokens_map={"additional_special_tokens": ["<new>"]})
    data = {"train": {"records": [{"text": "ba"}] * 3}}

    def config(**more):
        return config_of(str(folder), **more) | {"data": data, "batching": {"max_sentences": 1}}

    tfseq.make_input_fn(config(), start=support.released_start(config(as_is=True)))
    assert "start of its pool" in caplog.text

    state = checkpoints.State(
        architecture={}, tokenizers={"text": load(folder, as_is=True).fingerprint}
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoints, "latest", lambda _: "checkpoint")
        patch.setattr(checkpoints, "read_state", lambda _: state)
        assert model_dir.config_for(str(tmp_path), config()).tokenizers["text"].as_is
