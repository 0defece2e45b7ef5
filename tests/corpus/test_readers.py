import csv
import gzip
import io
import json
import os
import random

import pytest

from tests import support
from tfseq.corpus import read_texts
from tfseq.errors import ConfigError, DataError

PAIRS = [("Größe", '"Size," he said'), ("", "blank"), ("zwei", "two")]
LABELLED = {"text": None, "label": {"type": "label", "names": ["no", "yes"]}}


def examples(store):
    return list(zip(*map(store.values, store.features), strict=True))


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def as_tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def as_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


HEADED = [("source", "target"), *PAIRS]
SAVINGS = [
    ("a.tsv", as_tsv(PAIRS), {}),
    ("a.TSV.gz", gzip.compress(as_tsv(PAIRS).encode()), {}),
    ("a.tsv", as_tsv(HEADED), {}),
    ("a.tsv", "\n" + as_tsv(PAIRS).replace("\n", "\t\r\n\r\n"), {}),
    ("a.tsv", as_tsv((b, "x", a) for a, b in PAIRS), {"columns": {"target": 0, "source": 2}}),
    (
        "a.tsv",
        as_tsv([("de", "en"), *PAIRS]),
        {"header": True, "columns": {"source": 0, "target": 1}},
    ),
    ("a.tsv", as_tsv([("de", "en"), *PAIRS]), {"columns": {"source": "de", "target": "en"}}),
    (
        "a.txt",
        as_csv(PAIRS, delimiter="\t").encode("utf-16"),
        {"format": "tsv", "quoting": "csv", "encoding": "utf-16"},
    ),
    ("a.txt", as_tsv(PAIRS).replace("\t", " ||| "), {"format": "tsv", "delimiter": " ||| "}),
    ("a.csv", "\ufeff" + as_csv(HEADED, quoting=csv.QUOTE_ALL), {}),
    ("a.csv", as_csv([("id", " Target", "SOURCE "), *((1, b, a) for a, b in PAIRS)]), {}),
    ("a.csv", as_csv(PAIRS), {"header": False}),
    (
        "a.csv",
        as_csv(HEADED, delimiter=";").encode("cp1252"),
        {"delimiter": ";", "encoding": "cp1252"},
    ),
    ("a.csv", as_csv(HEADED, delimiter="\t"), {"delimiter": "\\t"}),
    ("a.jsonl", as_jsonl({"target": b, "source": a} for a, b in PAIRS) + "\n", {}),
    ("a.jsonl", as_jsonl(PAIRS), {"columns": {"source": 0, "target": 1}}),
    (
        "a.json",
        as_jsonl({"t": {"de": a}, "t.en": b} for a, b in PAIRS),
        {"format": "jsonl", "columns": {"source": "t.de", "target": "t.en"}},
    ),
]


@pytest.mark.parametrize(("name", "content", "options"), SAVINGS, ids=range(len(SAVINGS)))
def test_every_table_gives_what_line_files_give(store_of, write, name, content, options):
    sides = zip(("source", "target"), zip(*PAIRS, strict=True), strict=True)
    aligned = store_of({"files": {side: support.write_lines(side, lines) for side, lines in sides}})
    table = store_of({"path": write(name, content), **options})
    assert examples(table) == examples(aligned) == PAIRS
    assert table.fingerprint == aligned.fingerprint


def test_csv_gives_back_what_the_csv_module_wrote(store_of, write):
    rng = random.Random(0)
    rows = [
        tuple("".join(rng.choices('a,"\n ä\u2028', k=rng.randint(0, 5))) for _ in "st")
        for _ in range(700)
    ]
    store = store_of({"path": write("a.csv", as_csv([("source", "target"), *rows]))})
    assert examples(store) == rows
    assert store.locate(699).line == 701 + sum("".join(row).count("\n") for row in rows[:-1])


def test_a_csv_field_may_be_as_long_as_a_line(store_of, write):
    rows = [("a,b" * 100_000, "c")]
    assert examples(store_of({"path": write("a.csv", as_csv(rows)), "header": False})) == rows


REFUSALS = [
    ("a.tsv", "a\tb\nc\nd\te\n", {}, r"a.tsv:2: the row has 1 column, but line 1 has 2: \['c'\]"),
    ("a.tsv", "a\nb\tc\nd\te\n", {}, "a.tsv:1: the row has 1 column"),
    ("a.tsv", "a\tb\nc\td\te\n", {}, "a.tsv:2: the row has 3 columns"),
    ("a.tsv", "1\ta\tb\n", {}, "3 columns for the features source, target.*0: '1', 1: 'a', 2: 'b'"),
    ("a.tsv", "a b\n", {}, "a.tsv:1: the table has 1 column for"),
    ("a.tsv", "a\tb\n", {"columns": {"source": 1, "target": 2}}, "no column 2.*from 0"),
    ("a.csv", "de,en\na,b\n", {}, "a.csv:1: .*no column 'source'.*0: 'de', 1: 'en'"),
    ("a.csv", "source;target\na;b\n", {}, "0: 'source;target'.*delimiter"),
    ("a.csv", "source,target,source\na,b,c\n", {}, "more than one column 'source'"),
    ("a.csv", "source,target\na,b\nsource,target\n", {}, "a.csv:3: the header stands here again"),
    ("a.csv", 'source,target\n"a"b,c\n', {}, "a.csv:2: bad quoting"),
    ("a.csv", 'source,target\n"a,b\nc,d\n', {"on_error": "skip"}, "a.csv:2: bad quoting"),
    ("a.csv", 'source,target\n"a\n' + "b\n" * 99, {"max_line_bytes": 50}, ":2: .*still open"),
    ("a.csv", "source,target\ra,b\r", {"on_error": "skip"}, "CR alone"),
    ("a.csv", b"PK\x03\x04\xff", {}, "workbook"),
    ("a.jsonl", '{"source": "a", "target": "b"}\n\n{"source": "a",\n', {}, ":3: not valid JSON"),
    ("a.jsonl", "[" * 100_000, {}, ":1: not valid JSON"),
    ("a.jsonl", '[{"source": "a", "target": "b"}]', {}, ":1: .*one JSON object on each line"),
    ("a.jsonl", '{"t": {"de": "a", "en": "b"}}', {"on_error": "skip"}, "keys are: t.de, t.en"),
    ("a.jsonl", '{"source": "a", "target": "b"}\n{"source": "a"}', {}, ":2: target: .*no key"),
    ("a.jsonl", '{"source": "a", "target": null}', {}, ":1: target: found null"),
    ("a.jsonl", '{"source": "a", "target": "\\ud83d"}', {}, ":1: target: .*surrogate"),
]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"), REFUSALS, ids=range(len(REFUSALS))
)
def test_a_bad_table_gives_file_line_and_cause(store_of, write, name, content, options, message):
    with pytest.raises(DataError, match=message):
        store_of({"path": write(name, content), **options})


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "a,b\nc,d\n", {"columns": {"source": 0, "target": 1}}, "a header or an example"),
        ("a.tsv", as_csv(PAIRS * 2, delimiter="\t"), {}, "quoting: csv"),
        ("a.tsv", '"a"\t"b"\n"c"\t"d"\n', {}, "quoting: csv"),
        ("a.csv", "source,target,,\nx,y,,\nx,one, two,\n", {}, "'two' stands in column 2"),
        ("a.tsv", "de\tfr\nJa.\tOui.\n", {}, "a header or an example"),
        ("a.tsv", "x\ty\t\nx\tone\ttwo\n", {}, "'two' stands in column 2"),
    ],
)
def test_a_doubtful_default_is_refused(store_of, write, name, content, options, message):
    with pytest.raises(DataError, match=f"{name}:\\d: .*{message}"):
        store_of({"path": write(name, content), **options})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", b"short\na\tyes\nb\tmaybe\n\xff\tno\n" + b"x" * 99 + b"\tno\nc\tno\n"),
        ("a.csv", b'text,label\n"q"q,no\na,yes\nb,\n\xff,no\nb,no,no\n,\nc,no\n'),
        (
            "a.jsonl",
            b'{\n{"text":"a","label":"yes"}\n{"text":"b"}\n\xff\n7\n{"text":"c","label":"no"}',
        ),
    ],
    ids=["tsv", "csv", "jsonl"],
)
def test_a_skipped_record_keeps_its_index_as_a_placeholder(store_of, write, name, content):
    corpus = {"path": write(name, content), "on_error": "skip", "max_line_bytes": 50}
    store = store_of(corpus, LABELLED)
    assert examples(store) == [("", 0), ("a", 1), ("", 0), ("", 0), ("", 0), ("c", 0)]
    malformed = [True, False, True, True, True, False]
    assert list(store.values("malformed")) == malformed
    assert [store.locate(index).fault is not None for index in range(6)] == malformed


def test_a_bad_line_drops_the_whole_pair_and_shifts_nothing(make_config, store_of, write):
    # The two files' chunks end at different lines.
    source = [b"%d" % number + b" " * 500 for number in range(3000)]
    target = [b"%d" % number for number in range(3000)]
    source[1500], target[2500] = b"x" * 3_000_000, b"\xff"
    files = {"source": write("de", b"\n".join(source)), "target": write("en", b"\n".join(target))}
    store = store_of({"files": files, "on_error": "skip"})
    expected = ["" if number in (1500, 2500) else str(number) for number in range(3000)]
    assert [(a.strip(), b) for a, b in examples(store)] == [(each, each) for each in expected]
    assert "en:2501: target: byte 0xff" in str(store.locate(2500))
    texts = read_texts(
        make_config({"files": files, "on_error": "skip"}).sources("train"), ["target"]
    )
    assert sum(texts, []) == list(filter(None, expected))
    with pytest.raises(DataError, match="en:2501: target: .*on_error: skip"):
        store_of({"files": files, "max_line_bytes": 2**22})


def test_shards_are_read_in_sorted_order_and_located(store_of, write):
    for number in (2, 0, 1):
        write(f"in [x]/{number}.de", f"\ufeffde{number}a\r\nde{number}b")
        write(f"in [x]/{number}.en.gz", gzip.compress(f"en{number}a\nen{number}b\n".encode()))
    write("in [x]/._0.de", b"\0\5\x16\7")
    last = {"source": write("last[1].de", "z\n"), "target": write("last[1].en", "z\n")}
    globs = {"source": "in [x]/*.de", "target": "in [x]/*.en.gz"}
    store = store_of({"files": {name: [globs[name], last[name]] for name in last}})
    assert list(store.values("source")) == ["de0a", "de0b", "de1a", "de1b", "de2a", "de2b", "z"]
    found = store.locate(3)
    assert (os.path.basename(found.file), found.line) == ("1.de", 2)
    assert found.text == {"source": "de1b", "target": "en1b"}
    assert found.files["target"].endswith("1.en.gz")


def test_each_shard_has_its_own_header(store_of, write):
    write("0.csv", "")
    write("1.csv", "source,target\na,b\n")
    write("2.csv", "target,source\n")
    write("3.csv", "\ufefftarget,source\nd,c\n")
    assert examples(store_of({"path": "*.csv"})) == [("a", "b"), ("c", "d")]


def test_line_counts_are_compared_for_each_pair_of_files(store_of, write):
    for name, count in {"0.de": 2, "0.en": 3, "1.de": 3, "1.en": 2}.items():
        write(name, "a\n" * count)
    with pytest.raises(DataError, match="0.de has 2 lines, but .*0.en has 3 lines"):
        store_of({"files": {"source": "*.de", "target": "*.en"}})
    with pytest.raises(DataError, match="source has 2 .*target has 1"):
        store_of({"files": {"source": "*.de", "target": "0.en"}})


@pytest.mark.parametrize(
    ("path", "message"),
    [("absent", "no such file"), ("absent*", "no such file"), (".", "folder"), ("fifo", "pipe")],
)
def test_what_is_no_file_is_refused(store_of, path, message):
    os.mkfifo("fifo")
    with pytest.raises(DataError, match=message):
        store_of({"path": path, "format": "tsv"})


@pytest.mark.parametrize(
    ("name", "content"), [("a.tsv", "a\n"), ("a.csv", "source\na\n"), ("a.jsonl", '{"source":"a"}')]
)
def test_only_training_needs_every_feature(store_of, write, name, content):
    corpus = {"path": write(name, content)}
    assert store_of(corpus, mode="infer").features == ("source",)
    with pytest.raises(DataError, match="target"):
        store_of(corpus)


def test_a_weight_may_be_absent_but_not_in_part(store_of, write):
    features = {"text": None, "weight": {"type": "number"}}
    assert examples(store_of({"path": write("a.tsv", "a\n")}, features)) == [("a",)]
    assert examples(store_of({"path": write("b.tsv", "a\t2\n")}, features)) == [("a", 2.0)]
    with pytest.raises(DataError, match="b.tsv:1: the table holds text, weight"):
        store_of({"path": "*.tsv"}, features)
    late = as_jsonl([{"text": "a"}] * 200 + [{"text": "a", "weight": 2}])
    with pytest.raises(DataError, match=":201: weight"):
        store_of({"path": write("a.jsonl", late)}, features)


def test_texts_stream_from_every_corpus_of_a_split(make_config, write):
    config = make_config([{"path": write("a.tsv", "a\tb\n")}, {"path": write("b.tsv", "c\td\n")}])
    assert sum(read_texts(config.sources("train"), ["source", "target"]), []) == [
        "a",
        "b",
        "c",
        "d",
    ]
    assert not os.path.exists("cache")


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ({"files": {"source": "a"}, "delimiter": ","}, "delimiter does not apply to line-aligned"),
        ({"files": {"source": "a"}, "format": "tsv"}, "format does not apply"),
        ({"path": "a.jsonl", "header": True}, "header does not apply to format jsonl"),
        ({"path": "a.tsv", "encoding": "utf-9"}, "no text encoding 'utf-9'"),
        ({"path": "a.tsv", "encoding": "hex"}, "no text encoding 'hex'"),
        ({"path": "a.txt"}, "Set `format`"),
        ({"path": ["a.csv", "a.tsv"]}, "Set `format`"),
        ({"path": "a.csv", "delimiter": "||"}, "single character"),
        ({"path": "a.csv", "delimiter": '"'}, "cannot part fields"),
        ({"path": "a.csv", "header": False, "columns": {"source": "de"}}, "header is false"),
    ],
)
def test_settings_that_cannot_apply_are_refused_at_load(make_config, corpus, message):
    with pytest.raises(ConfigError, match=message):
        make_config(corpus, ["source"])


def test_the_public_tables_load_whole(store_of, corpora):
    tables = corpora / "tables"
    for name, count, places in [("en-bn.tsv", 4387, (0, 1)), ("paracrawl.en-de.tsv", 2000, (2, 3))]:
        rows = [line.split("\t") for line in support.read_lines(tables / name)]
        columns = dict(zip(("source", "target"), places, strict=True))
        found = examples(store_of({"path": tables / name, "columns": columns}))
        assert len(found) == count
        assert found == [tuple(row[place] for place in places) for row in rows]

    with open(tables / "banking77.csv", encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    names = sorted({label for _, label in rows})
    features = {"text": None, "category": {"type": "label", "names": names}}
    found = examples(store_of({"path": tables / "banking77.csv"}, features))
    assert len(found) == 3080
    assert found == [(text, names.index(label)) for text, label in rows]

    records = map(json.loads, support.read_lines(tables / "gsm8k.jsonl"))
    found = examples(store_of({"path": tables / "gsm8k.jsonl"}, ["question", "answer"]))
    assert len(found) == 1319
    assert found == [(record["question"], record["answer"]) for record in records]


@pytest.mark.parametrize(
    ("folder", "count"), [("ntrex", 1997), ("blank-lines", 907), ("news", 44075)]
)
def test_the_public_line_files_load_whole(store_of, corpora, folder, count):
    files = {path.name: path for path in (corpora / folder).iterdir()}
    store = store_of({"files": files}, list(files))
    assert store.examples == count
    for name, path in files.items():
        assert list(store.values(name)) == support.read_lines(path)
