"""A pretrained tokenizer in the pipeline, the commands and an export."""

import json
import subprocess
import sys

import pytest
import tensorflow as tf

import tfseq
from tests import support
from tests.tokenizers.huggingface import families
from tfseq import cli
from tfseq.tokenizers import markers

LINES = ["ba ko", "", "   ", "\t", "  ba\tko  \r dä ", "％0020 ☃", "a b\x0b\x0c\x85"]


def write_config(folder, family, lines):
    tokenizer = families.saved(families.FAMILIES[family](), folder)
    files = {"text": support.write_lines(folder / "text", lines)}
    config = {"features": {"text": {"tokenizer": tokenizer}}, "data": {"train": {"files": files}}}
    (folder / "config.yaml").write_text(json.dumps(config))
    return config


def test_a_line_of_spaces_is_an_example_for_training_and_for_check(tmp_path):
    config = write_config(tmp_path, "roberta", LINES)
    found = support.as_numpy(tfseq.make_input_fn(config, "train", epochs=1)())
    expected = families.FAMILIES["roberta"]().encode_batch(LINES, add_special_tokens=False)
    assert support.ids_by_index(found, "text") == {
        index: each.ids for index, each in enumerate(expected) if LINES[index]
    }
    report = tmp_path / "report.json"
    assert cli.run(["check", f"--config={tmp_path / 'config.yaml'}", f"--json={report}"]) == 0
    (dropped,) = json.loads(report.read_text())["splits"]["train"]["dropped"].values()
    assert [place["line"] for place in dropped["places"]] == [2]


def test_the_commands_keep_whitespace_and_give_a_line_for_each_line(tmp_path, monkeypatch):
    """The pieces of this family hold spaces, tabs and line breaks as they are."""
    monkeypatch.chdir(tmp_path)
    config = write_config(tmp_path, "llama2", LINES)

    def run(command, source, target, *flags):
        files = f"--input={source}", f"--output={target}"
        assert cli.run([command, "--config=config.yaml", *files, *flags]) == 0
        return support.read_lines(target)

    for flag in ("--ids", "--noids"):
        assert len(run("tokenize", "text", "pieces", flag)) == len(LINES)
        assert run("detokenize", "pieces", "back", flag) == LINES
    assert "％0009" in support.read_lines("pieces")[3]

    tokenizer = tfseq.load_tokenizer(config["features"]["text"]["tokenizer"])
    (line,) = markers.as_lines(tokenizer.tokenize(["ba\nko"])).numpy()
    assert "％000a" in line.decode()
    support.write_lines("pieces", [line.decode(), "▁ba <0x0A> ▁ko"])
    assert run("detokenize", "pieces", "back") == ["ba ko", "ba  ko"]


_WITHOUT_TFSEQ = f"""
import json, sys
sys.modules["tfseq"] = sys.modules["tokenizers"] = None
import tensorflow as tf, tensorflow_text

folder, texts = sys.argv[1], json.load(sys.stdin)
{support.SERVE_IN_BOTH_LOADERS}
"""


@pytest.mark.slow
def test_an_export_gives_the_references_ids_without_tfseq_or_tokenizers(tmp_path):
    texts, expected, module = families.random_texts(100) + families.long_texts(), {}, tf.Module()
    module.tokenizers = {}
    for name in ("modernbert", "xlmr"):
        pair = families.Pair(families.saved(families.FAMILIES[name](), tmp_path))
        module.tokenizers[name] = pair.tokenizer
        rows = [each.ids for each in pair.expected(texts)]
        expected[name] = sum(rows, [])
        expected[f"{name}_text"] = pair.reference.decode_batch(rows, skip_special_tokens=False)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "texts")], autograph=False)
    def serve(texts):
        results = {}
        for name, tokenizer in module.tokenizers.items():
            ids = tokenizer.encode(texts)
            results |= {name: ids.values, f"{name}_text": tokenizer.decode(ids)}
        return results

    tf.saved_model.save(module, tmp_path / "saved", signatures=serve)
    command = [sys.executable, "-c", _WITHOUT_TFSEQ, tmp_path / "saved"]
    output = subprocess.check_output(command, input=json.dumps(texts).encode())
    assert json.loads(output) == [expected, expected]
