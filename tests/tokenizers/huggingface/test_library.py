"""`prepare` with `tokenizers` 1.x, for which the installed version stands in."""

import importlib.metadata
import types

import numpy as np
import pytest
import tokenizers

import tfseq
from tests import support

LINES = support.sentences(200)
# A special token, and a letter that only newer versions of Unicode have.
DOUBTFUL = ["ba<eos>ko", "ba\U000323b0ko"]


@pytest.fixture
def prepared_with(tmp_path, monkeypatch):
    """Prepares with a library that adds `error` to each id. Returns the texts that it was given."""
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(LINES, 300, special_tokens=["<eos>"], show_progress=False)
    trained.save(str(tmp_path / "tokenizer.json"))
    config = support.config_of(
        {"text": {"tokenizer": {"type": "huggingface", "model": str(tmp_path)}}},
        [{"text": each} for each in LINES + DOUBTFUL],
        ["train"],
        cache_dir=str(tmp_path / "cache"),
    )

    def run(error):
        given = set()

        def encode_batch(texts, **_):
            given.update(texts)
            found = (np.array(each.ids, np.int64) + error for each in trained.encode_batch(texts))
            return [types.SimpleNamespace(ids_dlpack=each) for each in found]

        online = support.as_numpy(tfseq.make_input_fn(config, epochs=1)())
        compiled = types.SimpleNamespace(encode_batch=encode_batch)
        monkeypatch.setattr(tokenizers.Tokenizer, "compile", lambda _: compiled, raising=False)
        monkeypatch.setattr(importlib.metadata, "version", lambda _: "1.0.1")
        tfseq.prepare(config)
        input_fn = tfseq.make_input_fn(config, epochs=1)
        assert input_fn.prepared and support.same_batches(support.as_numpy(input_fn()), online)
        return given

    return run


def test_it_gets_all_texts_but_those_on_which_it_may_differ(prepared_with, caplog):
    assert prepared_with(0) == {*LINES, ""} and "other ids" not in caplog.text


def test_it_is_not_used_if_it_differs_on_the_sample(prepared_with, caplog):
    assert prepared_with(1) and "other ids than the graph" in caplog.text
