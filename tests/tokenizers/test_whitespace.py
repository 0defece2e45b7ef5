import json
import re

import pytest

import tfseq
from tests import support
from tfseq import cli


@pytest.fixture
def load(tmp_path):
    def from_content(content, **more):
        (tmp_path / "v.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return tfseq.load_tokenizer(
            {"type": "whitespace", "vocabulary": tmp_path / "v.txt", **more}
        )

    return from_content


@pytest.mark.parametrize("end", ["\n", "\r\n", " \n"])
def test_a_file_of_opennmt_tf_keeps_its_ids(load, end):
    tokenizer = load(end.join(["<blank>", "<s>", "</s>", "a", "b\xa0c", "\x85"]))
    assert (tokenizer.pad_id, tokenizer.bos_id, tokenizer.eos_id) == (0, 1, 2)
    assert (tokenizer.unk_id, tokenizer.vocab_size) == (6, 7)
    assert tokenizer.encode([" a\tb\xa0c  x \x85 </s>"]).to_list() == [[3, 4, 6, 5, 2]]


def test_a_list_without_specials_has_none_and_keeps_its_first_token(load):
    tokenizer = load("a\nb\n")
    assert (tokenizer.pad_id, tokenizer.bos_id, tokenizer.eos_id) == (0, None, None)
    assert tokenizer.decode([[0, 1, 2, 0]])[0] == b"a b <unk> a"


@pytest.mark.parametrize(
    ("undo", "pieces"),
    [
        ("▁", "▁it ' s ▁ ne w"),
        ("￭", "it ￭'￭ s ne￭ w"),
        ("@@", "it@@ '@@ s ne@@ w@@"),
        ("##", "it ##' ##s ne ##w"),
        (None, "it's  new"),
    ],
)
def test_decoding_undoes_the_marker(load, undo, pieces):
    tokenizer = load("\n".join(pieces.split()), undo=undo)
    assert tokenizer.decode(tokenizer.encode([pieces]))[0] == b"it's new"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\nb\na\n", "v.txt:3: 'a' is a duplicate of line 1"),
        ("a\n\nb\n \n", "v.txt:2: a blank entry (also on lines 4)"),
        ("a\t-1.5\nb\t-7\n", "v.txt:1: found 'a -1.5'"),
        ("", "v.txt is empty"),
        ('{"a":0,"b":1}', "v.txt is JSON"),
        ('\ufeff{\r\n"a":0,\r\n"b":1\r\n}\r\n', "v.txt is JSON"),
        ('["a","b"]', "v.txt is JSON"),
        (b"a\n\xe4\n", "v.txt:2: byte 0xe4"),
    ],
)
def test_a_faulty_vocabulary_is_refused_with_its_lines(load, content, message):
    with pytest.raises(tfseq.VocabularyError, match=re.escape(message)):
        load(content)


def test_offsets_are_refused_with_a_remedy(load):
    with pytest.raises(tfseq.ConfigError, match="Use a wordpiece or sentencepiece"):
        load("a").encode_with_offsets(["a"])


def test_a_listed_unknown_token_keeps_its_id_and_check_says_that_it_never_trains(load, tmp_path):
    assert load("a\n<unk>\nb").encode(["a b c <unk>"]).to_list() == [[0, 2, 3, 1]]
    config = {
        "features": {"text": {"tokenizer": {"type": "whitespace", "vocabulary": "v.txt"}}},
        "data": {"train": {"files": {"text": support.write_lines(tmp_path / "text", ["a b"])}}},
    }
    path, report = tmp_path / "config.yaml", tmp_path / "report.json"
    path.write_text(json.dumps(config))
    assert cli.run(["check", f"--config={path}", f"--json={report}"]) == 0
    (finding,) = json.loads(report.read_text())["findings"]
    assert (finding["level"], finding["kind"]) == ("warning", "unknown_listed")
    assert re.search("Line 2 .* the last, 3. .* never trains", finding["message"])
    assert not load("a\nb").remarks
