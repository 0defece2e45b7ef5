import json

import yaml

from tests import support
from tests.rows.templates.conftest import PIECES
from tfseq import cli


def test_check_marks_the_trained_tokens_and_gives_their_share(tmp_path, capsys):
    tokenizer = {"type": "wordpiece", "vocabulary": support.write_lines(tmp_path / "v.txt", PIECES)}
    turns = {"user": "[CLS]{content}:", "assistant": " {content}[SEP]"}
    records = [
        {
            "chat": [{"role": "user", "content": asked}, {"role": "assistant", "content": "ba c"}],
            "words": ["ab", "c"],
            "tags": ["<b>", "O"],
        }
        for asked in ("a", "q " * 60)
    ]
    config = {
        "features": {
            "chat": {"tokenizer": tokenizer, "template": turns, "train_on": "assistant"},
            "words": {"tokenizer": tokenizer},
            "tags": {"type": "tags", "of": "words", "names": ["O", "<b>"]},
        },
        "data": {
            "eval": {"path": support.write_lines(tmp_path / "a.jsonl", map(json.dumps, records))}
        },
    }
    config["features"]["chat"]["max_length"] = 43
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    flags = [
        f"--{flag}={tmp_path / name}" for flag, name in (("json", "r.json"), ("html", "r.html"))
    ]
    assert cli.run(["check", f"--config={tmp_path / 'config.yaml'}", *flags]) == 0

    found = json.loads((tmp_path / "r.json").read_text())["splits"]["eval"]
    rows = [
        "[CLS]| a| :⟦ b|a| c|[SEP]⟧",
        f"[CLS]{'| q' * 9}|…23 more…{'| q' * 10}",
        *["⟦ a=<b>⟧b⟦ c=O⟧"] * 2,
    ]
    assert [row["text"] for row in found["rows"]] == rows
    shares = [each["trained_share"] for each in found["features"].values()]
    assert (shares, found["cut_share"]) == ([4 / 50, 2 / 3], 0.5)
    printed = capsys.readouterr().out
    assert all(each in printed for each in (*rows, "8.0%", "50.0%"))
    assert "⟦ a=&lt;b&gt;⟧" in (tmp_path / "r.html").read_text()
