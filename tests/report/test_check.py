import html.parser
import json
import logging
import pathlib

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf
import yaml

import tfseq
from tests import support
from tfseq import cli, report

LINES = support.sentences(1500, seed=5)
HOSTILE = "<script>alert(1)</script> [red]\x1b[2J & \u202e"


def run_check(folder, config, *flags):
    path, output = folder / "config.yaml", folder / "report.json"
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    status = cli.run(["check", f"--config={path}", f"--json={output}", *flags])
    return status, json.loads(output.read_text())


def lines_by_kind(found, split):
    return {
        each["kind"]: [place["line"] for place in each["places"]]
        for each in found["findings"]
        if each["split"] == split
    }


@pytest.fixture(scope="module")
def planted(tmp_path_factory, small_model):
    """The report on a corpus with one fault of each kind, and its page."""
    folder = tmp_path_factory.mktemp("planted")
    sources, targets = LINES.copy(), LINES.copy()
    targets[9] = " "
    sources[19] = HOSTILE + " ba" * 200
    sources[29], targets[29] = "ba", "ba " * 40
    targets[1000:] = [*targets[1001:], "ko"]
    config = support.pair_config(folder, small_model, sources, targets, {"max_length": 100})
    corpus = folder / "corpus.target"
    content = corpus.read_bytes().split(b"\n")
    content[39] = content[49] = b"sch\xf6n"
    corpus.write_bytes(b"\n".join(content))
    held_out = {"source": ["ko ko ba", f" {LINES[3]}", LINES[4]], "target": ["ko", LINES[3], "ba"]}
    files = {name: support.write_lines(folder / name, held_out[name]) for name in held_out}
    config["data"] = {"train": config["data"]["train"], "eval": {"files": files}}
    config["features"]["target"]["embedding_rows"] = 150
    config |= {"task": "translation", "batching": {"max_tokens": 900, "max_tokens_per_device": 30}}

    pieces = sentencepiece.SentencePieceProcessor(small_model).encode(sources, out_type=str)
    for number in (59, 69):
        pieces[number][-1] += "x"
    copy = support.write_lines(folder / "copy", map(" ".join, pieces))
    page = folder / "report.html"
    status, found = run_check(folder, config, f"--tokenized=source={copy}", f"--html={page}")
    return status, found, page.read_text()


def test_each_planted_fault_is_found_at_its_line(planted):
    status, found, _ = planted
    train, held_out = lines_by_kind(found, "train"), lines_by_kind(found, "eval")
    assert status == 1
    assert (train["empty"], train["too_long"], train["malformed"]) == ([10], [20], [40, 50])
    assert train["length_ratio"][0] == 30
    (malformed,) = (each for each in found["findings"] if each["kind"] == "malformed")
    assert malformed["places"][0]["file"].endswith("corpus.target")
    assert 800 < train["misaligned"][0] < 1200
    assert train["tokenization_differs"] == [60, 70]
    assert (held_out["in_training"], held_out["input_in_training"]) == ([2], [3])
    errors = " ".join(each["message"] for each in found["findings"] if each["level"] == "error")
    for expected in ("corpus.target:40", "max_tokens_per_device is 30", "embedding_rows is 150"):
        assert expected in errors
    assert (found["splits"]["train"]["examples"], found["splits"]["train"]["kept"]) == (1500, 1496)


def test_users_text_stays_text(planted, capsys):
    _, found, page = planted
    tags, texts, parser = [], [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(page)
    report.print_report(found)
    shown = r"<script>alert(1)</script> [red]\x1b[2J & \u202e"
    assert shown in "".join(texts) and shown in capsys.readouterr().out
    assert "svg" in dict(tags) and "script" not in dict(tags)
    assert not any({"src", "href"} & attributes.keys() for _, attributes in tags)


def test_figures_match_the_batches_and_the_budgets_hold(tmp_path, small_model):
    config = support.pair_config(
        tmp_path, small_model, LINES, LINES, {"max_length": 100}, method="sorted", max_sentences=80
    )
    config["batching"]["max_sentences_per_device"] = 20
    config["data"] = {"train": config["data"]["train"]}
    status, found = run_check(tmp_path, config)
    assert (status, lines_by_kind(found, "train").keys()) == (0, {"copies", "duplicates"})

    ids = sentencepiece.SentencePieceProcessor(small_model).encode(LINES)
    lengths, source = list(map(len, ids)), found["splits"]["train"]["features"]["source"]
    assert source["highest_id"] == max(map(max, ids))
    assert source["pieces_per_word"] == pytest.approx(sum(lengths) / len(" ".join(LINES).split()))
    assert source["lengths"]["mean"] == pytest.approx(np.mean(lengths))
    assert sum(source["lengths"]["bars"]) == len(LINES)

    figures = found["splits"]["train"]["batches"]
    sizes = [
        b["target_ids"].size for b in tfseq.make_input_fn(config, epochs=1)().as_numpy_iterator()
    ]
    tokens = sum(lengths) + len(LINES)
    assert figures["updates_per_epoch"] == 19
    assert figures["tokens_per_update"]["target"] == pytest.approx(tokens / 19)
    assert figures["padding"]["target"] == pytest.approx(1 - tokens / sum(sizes))
    assert figures["largest_device_batch"]["tokens"] == max(sizes)
    budgets = figures["token_budgets"]
    assert [each["same_peak_memory"] for each in budgets.values()] == [8000, 2000]
    config["batching"] = {"max_tokens": budgets["max_tokens"]["same_average_batch"]}
    assert tfseq.make_input_fn(config).stats()["updates_per_epoch"] in (19, 20, 21)


def test_a_split_that_cannot_be_read_does_not_hide_the_others(tmp_path, small_model):
    config = support.pair_config(tmp_path, small_model, LINES[:9], LINES[:8])
    config["data"] |= {
        "eval": None,
        "infer": {"files": {"source": str(tmp_path / "corpus.source")}},
    }
    copy = support.write_lines(tmp_path / "copy", [])
    status, found = run_check(tmp_path, config, f"--tokenized=infer.source={copy}")
    assert status == 1 and list(found["splits"]) == ["infer"]
    assert [each["kind"] for each in found["findings"]] == ["refused", "tokenized_line_count"]


def test_what_the_task_needs_is_checked_too(tmp_path, small_model):
    config = support.pair_config(tmp_path, small_model, [], [])
    config |= {"task": "translation", "data": {"eval": config["data"]["eval"]}}
    status, found = run_check(tmp_path, config)
    assert status == 1 and "holds no examples" in found["findings"][0]["message"]


def test_stacked_questions_are_counted_in_windows(tmp_path, small_model):
    answers = {"text": [LINES[0]], "answer_start": [0]}
    record = {"id": "q7", "question": "ba", "context": " ".join(LINES[:9]), "answers": answers}
    feature = {"tokenizer": {"type": "sentencepiece", "model": small_model}}
    config = {
        "task": "qa",
        "features": {"question": {**feature, "max_length": 2}, "context": feature},
        "data": {
            "train": {"path": support.write_lines(tmp_path / "q.jsonl", [json.dumps(record)])}
        },
        "windows": {"length": 8, "overlap": 0, "layout": "stacked"},
    }
    _, found = run_check(tmp_path, config)
    (finding,) = found["findings"]
    assert (finding["kind"], finding["places"][0]["text"]["id"]) == ("answer_fits_no_window", "q7")
    rows, windows, length = found["splits"]["train"]["batches"]["largest_device_batch"]["shape"]
    assert (rows, length) == (1, 8) and windows > 5


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("ba ☃ ko", "of the tokens of source are unknown"),
        ("bbbbb kkkkk", "words of source shatter"),
        ("▁ba ▁ko", "source is in pieces already"),
    ],
)
def test_the_short_form_warns_of_a_wrong_vocabulary(tmp_path, small_model, caplog, line, warning):
    config = support.pair_config(tmp_path, small_model, [line] * 9, LINES[:9])
    with caplog.at_level(logging.INFO, "tfseq"):
        report.log_short_form(tfseq.make_input_fn(config))
    assert warning in caplog.text and "of target" not in caplog.text
    assert "target: median length" in caplog.text


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--tokenized=copy", "FEATURE=FILE"), ("--tokenized=sorce=a", "Did you mean 'source'")],
)
def test_bad_flags_are_explained(capsys, flag, message):
    config = pathlib.Path(__file__).parents[2] / "configs" / "multi30k.yaml"
    assert cli.run(["check", f"--config={config}", flag]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_multi30k_is_clean_with_its_own_vocabulary_and_not_with_another(corpora, tmp_path):
    def files(split):
        folder = corpora / "multi30k"
        return {"files": {"source": f"{folder}/{split}.de.gz", "target": f"{folder}/{split}.en.gz"}}

    def kinds(config):
        status, found = run_check(tmp_path, config)
        assert status == 0
        return {each["kind"] for each in found["findings"]}

    model = str(tmp_path / "sp.model")
    config = support.pair_config(tmp_path, model, [], [], {"max_length": 100})
    config |= {"task": "translation", "data": {"train": files("train"), "eval": files("val")}}
    train = ",".join(files("train")["files"].values())
    assert cli.run(["vocab", f"--input={train}", f"--output={model}", "--merges=4000"]) == 0
    assert kinds(config) <= {"length_ratio", "input_in_training", "duplicates"}

    english = files("val")["files"]["target"]
    assert (
        cli.run(
            ["vocab", f"--input={english}", f"--output={model}", "--overwrite", "--nobyte_fallback"]
        )
        == 0
    )
    assert kinds(config | {"data": {"eval": files("val")}}) >= {"unknown_tokens", "shattered_words"}


def test_a_readers_warnings_are_findings_of_every_check(tmp_path):
    (tmp_path / "a.csv").write_text("text\na\0\n")
    words = support.write_lines(tmp_path / "words", ["a\0"])
    text = {"tokenizer": {"type": "whitespace", "vocabulary": words}}
    config = {"features": {"text": text}, "data": {"eval": {"path": "a.csv"}}}
    for _ in range(2):
        (finding,) = run_check(tmp_path, config)[1]["findings"]
        assert finding["kind"] == "nul_bytes" and "a.csv:2: text" in finding["message"]


def test_each_example_is_tokenized_once_past_the_sample(tmp_path):
    seen = []

    class Counting(tfseq.Tokenizer):
        vocab_size = 256

        def to_ids(self, texts):
            noted = tf.py_function(lambda each: seen.extend(each.numpy()), [texts], [])
            with tf.control_dependencies([noted] if noted else []):
                return tf.strings.unicode_decode(tf.identity(texts), "UTF-8")

        def from_ids(self, ids):
            return tf.strings.unicode_encode(ids, "UTF-8")

    files = {"text": support.write_lines(tmp_path / "text", map(str, range(20_000)))}
    features = {"text": {"tokenizer": Counting()}}
    config = {
        "features": features,
        "data": {"train": {"files": files}},
        "batching": {"method": "sorted"},
    }
    found = report.check(tfseq.load_config(config))["splits"]["train"]
    assert found["kept"] == len(set(seen)) == 20_000 and found["batches"]["updates_per_epoch"] > 1
    assert len(seen) <= 20_000 + 8192
