"""Data that was cached or tokenized elsewhere: `arrow` and `megatron`."""

import json
import pathlib
import random
import struct

import numpy as np
import pyarrow
import pyarrow.feather
import pytest

from tests import support
from tfseq.corpus import pieces
from tfseq.errors import DataError

LINES = support.sentences(700)
IDS = {"tokens": {"type": "ids"}}


def save_to_disk(folder, parts):
    """As `datasets` does: IPC streams, and their list."""
    pathlib.Path(folder).mkdir(parents=True)
    for name, lines in parts.items():
        table = pyarrow.table(
            {"other": [0] * len(lines), "translation": [{"de": x} for x in lines]}
        )
        with pyarrow.ipc.new_stream(f"{folder}/{name}", table.schema) as file:
            file.write_table(table, max_chunksize=300)
    listed = {"_data_files": [{"filename": name} for name in parts]}
    pathlib.Path(folder, "state.json").write_text(json.dumps(listed))


def test_a_saved_dataset_is_read_in_its_own_order(store_of):
    def texts(**corpus):
        store = store_of({**corpus, "columns": {"text": "translation.de"}}, ["text"])
        return list(store.values("text"))

    save_to_disk("saved/train", {"b.arrow": LINES[:400], "a.arrow": LINES[400:]})
    pathlib.Path("saved/train/cache-1.arrow").write_text("left by `map`")
    assert texts(path="saved/train", format="arrow") == LINES
    assert texts(path="saved/train/a.arrow") == LINES[400:]
    pyarrow.feather.write_feather(pyarrow.table({"translation.de": LINES}), "a.feather")
    assert texts(path="a.feather") == LINES
    with pytest.raises(DataError, match="has no state.json"):
        texts(path="saved", format="arrow")
    pathlib.Path("saved/dataset_dict.json").touch()
    with pytest.raises(DataError, match="holds the splits train. Name the folder of one"):
        texts(path="saved", format="arrow")
    cut = pathlib.Path("saved/train/b.arrow")
    cut.write_bytes(cut.read_bytes()[:-500])
    with pytest.raises(DataError, match="b.arrow: not valid Arrow after row 300"):
        texts(path="saved/train", format="arrow")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-8], "breaks off"),
        (lambda whole: whole[:-8] + bytes(900), "breaks off"),
        (lambda whole: whole * 2, "more follows"),
    ],
)
def test_an_arrow_stream_must_end_where_its_file_does(store_of, damage, message):
    save_to_disk("saved", {"a.arrow": LINES})
    path = pathlib.Path("saved/a.arrow")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DataError, match=f"after row 700: .*{message}"):
        store_of({"path": str(path), "columns": {"text": "translation.de"}}, ["text"])


def write_megatron(prefix, documents, dtype, code):
    sequences = [sequence for document in documents for sequence in document]
    lengths = np.array(list(map(len, sequences)), "<i4")
    offsets = (lengths.cumsum(dtype="<i8") - lengths) * np.dtype(dtype).itemsize
    edges = np.cumsum([0, *map(len, documents)], dtype="<i8")
    head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, len(lengths), len(edges))
    pathlib.Path(f"{prefix}.idx").write_bytes(b"".join([head, lengths, offsets, edges]))
    np.array(sum(sequences, []), dtype).tofile(f"{prefix}.bin")


@pytest.fixture
def documents():
    rng = random.Random(0)
    return [
        [rng.choices(range(2**16), k=rng.randrange(30)) for _ in range(rng.randrange(4))]
        for _ in range(600)
    ]


@pytest.mark.parametrize(("dtype", "code"), [("<u2", 8), ("<i4", 4)])
def test_a_megatron_document_is_an_example(store_of, documents, monkeypatch, dtype, code):
    monkeypatch.setattr(pieces, "SHARD_BYTES", 9000)
    write_megatron("a", documents, dtype, code)
    named = [{"path": each} for each in ("a.bin", "*.idx", ["a.bin", "a.idx"])]
    for corpus in (*named, *({"path": each, "format": "megatron"} for each in ("a", "a.*"))):
        store = store_of(corpus, IDS)
        assert list(store.values("tokens")) == [sum(each, []) for each in documents]
    assert len(store.shards) > 2 and store.locate(599).line == 600
    with pytest.raises(DataError, match="holds no token. Did you mean 'tokens'"):
        next(store.values("token"))
    nested = store_of({"path": "a.bin"}, {"tokens": {"type": "ids", "rank": 2}})
    assert list(nested.values("tokens")) == documents


def test_a_bad_megatron_corpus_is_refused(store_of, documents):
    def refused(message, **feature):
        with pytest.raises(DataError, match=message):
            store_of({"path": "a.bin"}, {"tokens": {"type": "ids", **feature}})

    write_megatron("a", [[[1]], [[2, 9]]], "<u2", 8)
    assert store_of({"path": "a.bin"}, IDS).examples == 2
    refused("a.bin:2: tokens: found id 9, which is outside embedding_rows 5", embedding_rows=5)
    index = pathlib.Path("a.idx")
    whole = index.read_bytes()
    for content, message in [
        (whole[:-1], "it has 81 bytes, but its header asks for 82"),
        (b"TNTIDX\0\0" + whole, "not with MMIDIDX"),
        (whole[:17] + b"\x07" + whole[18:], "type 7"),
        (whole[:17] + b"\x04" + whole[18:], "lists 10 bytes of ids, but there are 6"),
        (whole[:17] + b"\x01" + whole[18:], "lists 4 bytes of ids, but there are 6"),
        (whole[:34] + b"\x09" + whole[35:], "points to byte 18 of 6"),
        (whole[:-8] + bytes(8), "belong to no document"),
    ]:
        index.write_bytes(content)
        refused(f"a.idx is no Megatron index of a.bin: .*{message}")
    index.unlink()
    refused("Cannot read .*a.idx")
