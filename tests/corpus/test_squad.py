import gzip
import json

import pytest

import tfseq
from tests import questions
from tfseq.corpus import open_store

RECORDS = [
    questions.record("q1", " Wo?", "\ufeff 😀 Köln\r\n am Rhein ", "Köln", " am Rhein "),
    questions.record("q2", "Wer?", "Niemand"),
]
SQUAD = questions.as_squad(RECORDS)
JSONL = "\n".join(map(json.dumps, RECORDS))
CONCEPT = {"concept": {"type": "ids", "embedding_rows": 50}}


def store(tmp_path, content, name="data.json", mode="train", features=None, **corpus):
    content = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    config = questions.config(tmp_path, [], features=features)
    config = tfseq.load_config({**config, "data": {mode: {"path": tmp_path / name, **corpus}}})
    return open_store(config.sources(mode)[0], config.cache_dir)


def columns(store, *names):
    return [list(store.values(name)) for name in names]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.json", SQUAD),
        ("data.json", "\ufeff" + json.dumps(SQUAD, indent=2).replace("\n", "\r\n")),
        ("data.json.gz", gzip.compress(json.dumps(SQUAD).encode(), mtime=1)),
        ("data.jsonl", JSONL),
        ("data.json", JSONL),
        ("data.json", RECORDS),
        ("data.json", {"version": 2, "data": RECORDS}),
    ],
    ids=["squad", "windows", "gzip", "lines", "lines as json", "list", "flat data"],
)
def test_every_layout_gives_the_same_untrimmed_questions(tmp_path, name, content):
    found = store(tmp_path, content, name)
    for key in ("id", "question", "context"):
        assert list(found.values(key)) == [each[key] for each in RECORDS]
    assert columns(found, "answers", "answer_start", "answer_end") == [
        [["Köln", " am Rhein "], []],
        [4, 0],
        [8, 0],
    ]


def test_a_squad_file_may_be_one_long_line(tmp_path):
    assert store(tmp_path, json.dumps(SQUAD), max_line_bytes=50).examples == 2


def test_locate_gives_the_line_and_the_id(tmp_path):
    where = store(tmp_path, SQUAD).locate(1)
    assert '"q2"' in (tmp_path / "data.json").read_text().split("\n")[where.line - 1]
    assert where.id == "q2" and "question 'q2'" in str(where)


def test_unlabelled_questions_serve_only_outside_training(tmp_path):
    bare = [{"question": "Wo?", "context": "Hier"}] * 2
    found = store(tmp_path, bare, mode="infer")
    assert columns(found, "id", "labelled") == [["0", "1"], [False, False]]
    with pytest.raises(tfseq.DataError, match='no "answers"'):
        store(tmp_path, bare)


@pytest.mark.parametrize(
    "change",
    [
        {"is_impossible": True, "plausible_answers": RECORDS[0]["answers"]},
        {"answers": [{"text": "", "answer_start": -1}]},
    ],
)
def test_other_ways_to_say_that_there_is_no_answer(tmp_path, change):
    found = store(tmp_path, [{**RECORDS[0], **change}])
    assert columns(found, "answers", "answer_end", "labelled") == [[[]], [0], [True]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answers": [{"text": "man", "answer_start": 2}]}, "has 'ema'. It is at 3"),
        ({"answers": [{"text": "and", "answer_start": -3}]}, "It is at 4"),
        ({"answers": [{"text": "Bonn", "answer_start": 2}]}, "nowhere in the context"),
        ({"answers": [{"text": "man", "answer_start": "3"}]}, "whole number"),
        ({"answers": ["man"]}, "a text and an answer_start"),
        ({"answers": {"text": ["man"], "answer_start": []}}, "a text and an answer_start"),
        ({"context": None}, "context: found null"),
        ({"concept": [[1]]}, "Write it as"),
        ({"concept": {"context": [1, 2]}}, "concept.context: .* rank"),
        ({"concept": {"question": [[50]]}}, "outside embedding_rows"),
        ({"concept": {"context": [{"start": 0, "end": 8, "value": [1]}]}}, "has 7 characters"),
        ({"concept": {"context": [{"start": 0, "end": 1}]}}, "Write a span"),
    ],
)
def test_a_fault_names_its_question_and_can_be_skipped(tmp_path, change, message):
    first, second = ({**each, "concept": {}} for each in RECORDS)
    lines = f"{json.dumps(first)}\n{json.dumps(second | change)}"
    with pytest.raises(tfseq.DataError, match=f"jsonl:2: question 'q2': .*{message}"):
        store(tmp_path, lines, "data.jsonl", features=CONCEPT)
    skipping = store(tmp_path, lines, "data.jsonl", features=CONCEPT, on_error="skip")
    assert list(skipping.values("malformed")) == [False, True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(SQUAD, indent=1)[:200], r"json:\d\d?: not valid JSON"),
        (json.dumps(SQUAD).encode("utf-16"), "json: the file is UTF-16"),
        ("[" * 10**5, "not valid JSON"),
        ({"q1": "Köln"}, "found no 'question' among 'q1'"),
        ({"data": ["Wo?"]}, "where a question belongs"),
    ],
    ids=["cut short", "utf-16", "too deep", "predictions", "strings"],
)
def test_a_file_that_holds_no_questions_is_explained(tmp_path, content, message):
    with pytest.raises(tfseq.DataError, match=message):
        store(tmp_path, content)


SIDE = {"q2": {"concept": {"question": [[2], []]}}, "q1": {"concept": {"question": [[1], []]}}}
SIDE_LINES = [json.dumps({"id": id_, **record}) for id_, record in SIDE.items()]


def with_side_file(tmp_path, text):
    (tmp_path / "side").write_text(text)
    squad = questions.as_squad(RECORDS)
    spans = [{"start": 4, "end": 8, "value": [7]}]
    squad["data"][0]["paragraphs"][0]["concept"] = {"context": spans}
    return store(tmp_path, squad, features=CONCEPT, side_file=tmp_path / "side")


@pytest.mark.parametrize("text", [json.dumps(SIDE), "\n".join(SIDE_LINES)])
def test_a_side_file_adds_to_what_is_inline(tmp_path, text):
    assert columns(with_side_file(tmp_path, text), "concept:value", "concept:side") == [
        [[[1], [], [7]], [[2], []]],
        [[0, 0, 1], [0, 0]],
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (SIDE_LINES[:1], "question 'q1': .*side has no record"),
        (SIDE_LINES * 2, "side:3: a second record for 'q2'"),
        (["[1]"], "side:1: found"),
    ],
)
def test_a_side_file_has_one_record_for_each_question(tmp_path, lines, message):
    with pytest.raises(tfseq.DataError, match=message):
        with_side_file(tmp_path, "\n".join(lines))


def test_a_side_file_cannot_replace_the_question_or_its_answers(tmp_path):
    echo = {"concept": {}, "question": "wo", "answers": []}
    found = with_side_file(tmp_path, json.dumps({"q1": echo, "q2": echo}))
    assert columns(found, "question", "answers") == [[" Wo?", "Wer?"], [["Köln", " am Rhein "], []]]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"concepts": {}}, r"none of the features \['concept'\], only \['concepts'\]"),
        (
            {"concept": {"context": [{"start": 1.0, "end": 2, "value": [1]}]}},
            "from 1.0 to 2. Write both as whole numbers.* is at .*side:2",
        ),
    ],
)
def test_a_fault_in_a_side_file_names_it(tmp_path, record, message):
    with pytest.raises(tfseq.DataError, match=message):
        with_side_file(tmp_path, "\n".join(json.dumps({"id": i, **record}) for i in ("q2", "q1")))


def test_dots_lead_into_nested_values(tmp_path):
    record = json.dumps({"q": {"text": "Wer?"}, "context": "Niemand"})
    keys = {"question": "q.text", "context": "context"}
    found = store(tmp_path, record, "data.jsonl", "infer", columns=keys)
    assert columns(found, "question") == [["Wer?"]]
