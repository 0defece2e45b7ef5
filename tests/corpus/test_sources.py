"""Parquet, TFRecord, JSON arrays, documents and records in memory, each held against JSON Lines."""

import decimal
import gzip
import json
import pathlib
import sys

import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import questions, support
from tests.corpus.conftest import TEXT
from tests.corpus.test_files import POINTER
from tfseq import ConfigError, DataError
from tfseq.corpus import open_store
from tfseq.support import files
from tfseq.training import model_dir
from tfseq.training.other_data import corpus_at

FEATURES = {"text": TEXT, "label": {"type": "label"}, "ids": {"type": "ids"}}
FEATURES |= {"weight": {"type": "number"}}
RECORDS = [
    {"text": f'{line} "😀]', "label": n % 3, "ids": [n] * (n % 3), "weight": n / 4, "other": "x"}
    for n, line in enumerate(support.sentences(300))
]


def write_parquet(name, records):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(arrow.Table.from_pylist(records), name, row_group_size=280)
    return name


def write_tfrecord(name, records):
    with tf.io.TFRecordWriter(name, "GZIP" if name.endswith(".gz") else "") as file:
        for record in records:
            example = tf.train.Example()
            for key, given in record.items():
                parts = given.items() if isinstance(given, dict) else [("", given)]
                for inner, values in parts:
                    feature = example.features.feature[f"{key}/{inner}".rstrip("/")]
                    for value in values if isinstance(values, list) else [values]:
                        value = value.encode() if isinstance(value, str) else value
                        kind = {bytes: "bytes_list", int: "int64_list", float: "float_list"}
                        getattr(feature, kind[type(value)]).value.append(value)
            file.write(example.SerializeToString())
    return name


def write_json(name, records):
    pathlib.Path(name).write_text(json.dumps(records, indent=1, ensure_ascii=False))
    return name


SOURCES = {
    "parquet": lambda records: {"path": write_parquet("a.parquet", records)},
    "tfrecord": lambda records: {"path": write_tfrecord("a.tfrecord-00000-of-00001", records)},
    "gzip": lambda records: {"path": write_tfrecord("a.tfrecord.gz", records)},
    "json": lambda records: {"path": write_json("a.json", records)},
    "records": lambda records: {"records": records},
    "pandas": lambda records: {"records": pytest.importorskip("pandas").DataFrame(records)},
    "arrow": lambda records: {"records": pytest.importorskip("pyarrow").Table.from_pylist(records)},
}
each_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)


@each_source
def test_it_holds_what_json_lines_would(store_of, source):
    expected = store_of({"path": questions.write_jsonl("a.jsonl", RECORDS)}, FEATURES)
    assert store_of(source(RECORDS), FEATURES).fingerprint == expected.fingerprint


@each_source
def test_it_can_hold_questions(make_config, tmp_path, source):
    records = questions.synthetic(10)
    settings = questions.config(tmp_path, records)
    settings["data"]["eval"] = source(records)
    config = tfseq.load_config(settings)
    expected, found = (open_store(config.sources(mode)[0], "cache") for mode in ("train", "eval"))
    assert found.fingerprint == expected.fingerprint


@each_source
def test_a_fault_is_placed_and_a_missing_key_lists_the_others(store_of, source):
    corpus = source([*RECORDS[:-1], RECORDS[-1] | {"label": -1}])
    line = json.dumps(RECORDS[:-1], indent=1).count("\n") + 1 if "json" in str(corpus) else 300
    with pytest.raises(DataError, match=f":{line}: label: found -1"):
        store_of(corpus, FEATURES)
    with pytest.raises(DataError, match="no key 'source'. Its keys are: .*other"):
        store_of(corpus, ["source"])


@pytest.mark.parametrize("name", ["parquet", "tfrecord", "gzip", "json"])
def test_a_damaged_file_is_an_error_even_when_skipping(store_of, write, name):
    path = SOURCES[name](RECORDS)["path"]
    whole = pathlib.Path(path).read_bytes()
    for content in (whole[:-6], whole[: len(whole) // 2], b"text,label\nsome words,1\n", POINTER):
        with pytest.raises(DataError, match="LFS" if content is POINTER else "Copy|copy"):
            store_of({"path": write(path, content), "on_error": "skip"}, FEATURES)


def test_parquet_has_structs_maps_bytes_and_decimals(store_of):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = {
        "pair": [{"de": "ä".encode(), "ids": [[1], [2, 3]]}, {"de": b"\xff", "ids": []}],
        "names": arrow.array([{"en": "a"}] * 2, arrow.map_(arrow.string(), arrow.string())),
        "price": [decimal.Decimal("1.5")] * 2,
    }
    parquet.write_table(arrow.table(table), "a.parquet")
    columns = {"source": "pair.de", "target": "names.en", "ids": "pair.ids", "weight": "price"}
    features = {name: FEATURES.get(name) for name in columns}
    store = store_of({"path": "a.parquet", "columns": columns, "on_error": "skip"}, features)
    assert store.locate(0).text == {
        "source": "ä",
        "target": "a",
        "ids": [[1], [2, 3]],
        "weight": 1.5,
    }
    assert store.locate(1).fault.startswith("source: ")


def test_parquet_names_its_package_and_takes_no_encoding(store_of, write, monkeypatch):
    with pytest.raises(ConfigError, match="encoding does not apply to format parquet"):
        store_of({"path": "a.parquet", "encoding": "cp1252"})
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(ConfigError, match="pip install pyarrow"):
        store_of({"path": write("a.parquet", "PAR1")})


@pytest.mark.parametrize("size", [1, 7, 64])
def test_json_does_not_depend_on_where_its_pieces_end(store_of, write, monkeypatch, size):
    records = [each | {"other": [True, None, -1.5e-7, "😀" * 9]} for each in RECORDS[:9]]
    expected = store_of({"records": records}, FEATURES).fingerprint
    monkeypatch.setattr(files, "PIECE_BYTES", size)
    parts = [json.dumps(records[:4]), "[ ]", json.dumps(records[4])]
    parts.append(json.dumps(records[5:], indent=1, ensure_ascii=False))
    store = store_of({"path": write("a.json", "\ufeff" + "\r\n".join(parts))}, FEATURES)
    assert store.fingerprint == expected
    assert [store.locate(index).line for index in (3, 4, 5)] == [1, 3, 5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[{"text": "a"},\n{"text": "b"},]', ":2: not valid JSON"),
        (b'[{"text": "a"}\n{"text": "b"}]', ":2: not valid JSON .Expecting ','"),
        (b'[{"text": "a"},\n\n{"text": "\xff"}]', ":3: byte 0xff"),
        (b'[{"text": "a"}, {"text": "b"}, {"text": 3}]', ":1: text: found 3.* It is record 3"),
        (b"[" * 10**5, "not valid JSON"),
    ],
    ids=range(5),
)
def test_bad_json_is_placed(store_of, write, content, message):
    with pytest.raises(DataError, match=message):
        store_of({"path": write("a.json", content)}, ["text"])


def test_a_squad_file_still_serves_a_config_without_the_task(store_of, write):
    records = questions.synthetic(4)
    squad = questions.as_squad(records)
    for content in (squad, squad["data"], records):
        path = write("a.json.gz", gzip.compress(json.dumps(content).encode()))
        store = store_of({"path": path}, ["context", "question"])
        assert list(store.values("context")) == [each["context"] for each in records]


def test_a_file_is_a_document_and_its_folder_a_label(store_of, write):
    write("bad/1.txt", "\ufeffOne.\r\n\r\nTwo.\r\n\r\n"), write("bad/2.txt", b"a\n\xff")
    write("good/1.txt.gz", gzip.compress(b"Three.")), write("good/2.txt", "long\n" * 9)
    corpus = {"path": "*/*.txt*", "format": "documents", "max_line_bytes": 30, "on_error": "skip"}
    features = {"text": TEXT, "label": {"type": "label", "names": ["bad", "good"]}}
    store = store_of(corpus | {"columns": {"text": "text", "label": "folder"}}, features)
    assert list(store.values("text")) == ["One.\n\nTwo.", "", "Three.", ""]
    assert store.locate(2).text["label"] == 1
    assert "bad/2.txt:2: byte 0xff" in str(store.locate(1))
    assert "passes 30 bytes" in store.locate(3).fault


def test_records_are_copied_and_cached_by_their_content(make_config, store_of):
    records = [{"text": np.str_("a"), "ids": np.arange(2), "label": np.int8(1), "other": object()}]
    config = make_config({"records": records}, FEATURES)
    first = store_of({"records": records}, FEATURES)
    records[0]["text"] = "b"
    assert store_of({"records": records}, FEATURES).locate(0).text["text"] == "b"
    again = open_store(tfseq.load_config(config, {"seed": 2}).sources("train")[0], config.cache_dir)
    assert again.shards == first.shards
    assert str(again.locate(0)) == "<records>:1: text='a', label=1, ids=[0, 1]"


def test_records_are_exempt_from_the_limits_of_a_config(make_config):
    config = make_config({"records": [{"text": "a" * 100}] * 50_000}, ["text"])
    assert config.data.train.corpora[0].records.count == 50_000


@pytest.mark.parametrize("given", [iter([{}]), {"text": ["a"]}, "a.csv", ["a"], 3])
def test_what_is_no_list_of_records_is_refused(make_config, given):
    with pytest.raises(ConfigError, match="data.train.records: .* dict"):
        make_config({"records": given})


def test_a_models_folder_keeps_no_copy_of_the_records(make_config, store_of):
    corpus, features = {"records": [{"ids": [123456789]}]}, {"ids": {"type": "ids"}}
    store_of(corpus, features)
    model_dir.save_config("model", make_config(corpus, features))
    assert "123456789" not in pathlib.Path("model/resolved_config.yaml").read_text()
    with pytest.raises(DataError, match="1 `records` were in memory"):
        tfseq.make_input_fn(model_dir.read_config("model"))


def test_a_commands_input_is_read_by_its_suffix_and_the_configs_columns(make_config, tmp_path):
    config = make_config({"records": [{"a": "x"}], "columns": {"text": "a"}}, ["text"])
    found = corpus_at(config, ["text"], "b.csv", "infer", None)
    assert found == {"path": "b.csv", "columns": {"text": "a"}}
    config = tfseq.load_config(questions.config(tmp_path, []))
    for path, expected in (("a.parquet", "parquet"), ("a.jsonl", "squad"), ("a", "squad")):
        assert corpus_at(config, [], path, "eval", None)["format"] == expected
