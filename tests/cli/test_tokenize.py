import io
import json
import sys

import pytest
import sentencepiece

from tests import support
from tfseq import cli

LINES = ["ba ko", "", "dä ☃ lu", "   ", "ma"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, small_model):
    """Runs a command as in a pipe, and returns its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def in_a_pipe(command, *flags, stdin="", model=small_model):
        features = {
            "source": {"tokenizer": {"type": "sentencepiece", "model": model}, "max_length": 2},
            "target": {"tokenizer": {"type": "whitespace", "vocabulary": "not built yet"}},
        }
        (tmp_path / "c.yaml").write_text(json.dumps({"features": features}))
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = cli.run([command, "--config=c.yaml", "--feature=source", *flags])
        return status, *capsys.readouterr()

    return in_a_pipe


@pytest.mark.parametrize(("flag", "kind"), [("--noids", str), ("--ids", int)])
def test_each_line_gives_one_line_as_sentencepiece_would(run, small_model, flag, kind):
    reference = sentencepiece.SentencePieceProcessor(small_model)
    rows = reference.encode(LINES, out_type=kind)
    expected = "".join(" ".join(map(str, row)) + "\n" for row in rows)
    assert run("tokenize", flag, stdin="\ufeff" + "\r\n".join(LINES))[:2] == (0, expected)
    texts = "".join(reference.decode(row) + "\n" for row in rows)
    assert run("detokenize", flag, stdin=expected)[:2] == (0, texts)


def test_the_input_may_have_another_encoding(run, tmp_path):
    (tmp_path / "old").write_bytes("dä".encode("cp1252"))
    assert run("tokenize", "--input=old", "--encoding=cp1252")[1] == run("tokenize", stdin="dä")[1]
    assert "no text encoding 'ansy'" in run("tokenize", "--encoding=ansy")[2]


def test_no_line_gives_no_line(run):
    assert run("tokenize")[:2] == run("detokenize")[:2] == (0, "")


def test_a_file_can_be_its_own_output(run):
    support.write_lines("text", LINES)
    for command in ("tokenize", "detokenize"):
        assert run(command, "--input=text", "--output=text")[:2] == (0, "")
    assert support.read_lines("text") == [line.strip() for line in LINES]


def test_a_piece_with_whitespace_stays_one_piece(run, tmp_path):
    options = {"vocab_size": 100, "normalization_rule_name": "identity", "model_type": "bpe"}
    model = support.train_sentencepiece(tmp_path / "sp", support.sentences(100), **options)
    text = "ba\t☃\rko\n"
    pieces = run("tokenize", stdin=text, model=model)[1]
    assert len(pieces.split()) == len(run("tokenize", "--ids", stdin=text, model=model)[1].split())
    assert run("detokenize", stdin=pieces, model=model)[1] == text


def test_a_spelled_line_break_adds_no_line(run, tmp_path):
    options = {"vocab_size": 300, "byte_fallback": True, "model_type": "bpe"}
    model = support.train_sentencepiece(tmp_path / "sp", support.sentences(100), **options)
    assert run("detokenize", stdin="b <0x0A> a\n", model=model)[1] == "b a\n"


@pytest.mark.parametrize("bad", ["200", "-1", "▁ba", "9" * 30, "٣"])
def test_a_bad_id_is_located_and_the_old_output_stays(run, bad):
    support.write_lines("out", ["precious"])
    status, _, message = run("detokenize", "--ids", "--output=out", stdin=f"5 6\n7 {bad}\n")
    assert status == 1 and f"<stdin>:2: found {bad!r}, but ids go from 0 to 199" in message
    assert support.read_lines("out") == ["precious"]


def test_a_wrong_feature_or_file_is_named(run, capsys):
    assert "Did you mean 'source'?" in run("tokenize", "--feature=sorce")[2]
    assert "no such file" in run("tokenize", "--input=absent")[2]
    assert cli.run(["tokenize", "--config=c.yaml"]) == 1
    assert "Add --feature: source, target" in capsys.readouterr().err
