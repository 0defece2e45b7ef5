import sys

import pytest

from tests import support

WORDS = [f"w{number}" for number in range(40)]


@pytest.fixture
def words(tmp_path):
    """A text feature in which the word `w7` has the id 10."""
    vocabulary = support.write_lines(tmp_path / "words.txt", ["<blank>", "<s>", "</s>", *WORDS])
    return {"tokenizer": {"type": "whitespace", "vocabulary": vocabulary}}


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes a module into the test's folder, which is current, and has it imported anew."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = set()

    def write(name, text):
        names.add(name)
        sys.modules.pop(name, None)
        (tmp_path / f"{name}.py").write_text(text)

    yield write
    for name in names:
        sys.modules.pop(name, None)
