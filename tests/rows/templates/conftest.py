import json

import pytest

from tests import support

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcquz:[]", "##a", "##b", "sep"]


@pytest.fixture
def configure(tmp_path):
    """A config with one feature, `input`, whose three splits are all these records."""
    vocabulary = support.write_lines(tmp_path / "vocab.txt", PIECES)

    def configure(records, **feature):
        path = support.write_lines(tmp_path / "a.jsonl", map(json.dumps, records))
        tokenizer = {"type": "wordpiece", "vocabulary": vocabulary}
        return support.config_of({"input": {"tokenizer": tokenizer, **feature}}, {"path": path})

    return configure
