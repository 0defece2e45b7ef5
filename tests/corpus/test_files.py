"""Compression, files that are not what they seem, globs, and the readers' warnings."""

import bz2
import gzip
import io
import json
import lzma
import pathlib
import random
import tarfile
import zipfile

import pytest
import tensorflow as tf

from tests import support
from tfseq import DataError, Error, load_config
from tfseq.corpus import read_texts
from tfseq.pipeline.vocabularies import build_vocabularies
from tfseq.support import files
from tfseq.support.compression import PIECE_BYTES, zstd
from tfseq.support.writing import write_atomically

COMPRESS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zst": zstd.compress}
TABLE = "".join(f"{line}\t{line[::-1]}\n" for line in support.sentences(300)).encode()
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 12\n"


@pytest.mark.parametrize("suffix", COMPRESS)
def test_several_padded_streams_equal_the_plain_file(store_of, write, suffix):
    streams = [COMPRESS[suffix](part) for part in (TABLE[:999], b"", TABLE[999:])]
    packed = write(f"a.TSV{suffix.upper()}", (b"\0" * 4).join([*streams, b""]))
    plain = store_of({"path": write("a.tsv", TABLE)})
    assert store_of({"path": packed}).fingerprint == plain.fingerprint


@pytest.mark.parametrize("suffix", COMPRESS)
def test_a_large_file_comes_whole_and_in_bounded_pieces(write, suffix):
    most = PIECE_BYTES
    parts = [b"a" * 2 * most, random.Random(0).randbytes(most + 5), b"b" * most]
    pieces = list(files.read_pieces(write(f"a{suffix}", b"".join(map(COMPRESS[suffix], parts)))))
    assert b"".join(pieces) == b"".join(parts) and max(map(len, pieces)) <= most


@pytest.mark.parametrize("suffix", COMPRESS)
def test_damage_in_any_stream_is_an_error(write, suffix):
    whole = COMPRESS[suffix](TABLE)
    for content, message in [
        (b"", "truncated"),
        (whole[:-5], "truncated"),
        (whole + whole[:20], "truncated"),
        (whole + b"?" + whole[1:], "not valid"),
        (TABLE, f"take {suffix} off"),
    ]:
        with pytest.raises(DataError, match=message):
            files.read_bytes(write(f"a{suffix}", content))


def tar(kind=tarfile.PAX_FORMAT):
    buffer, member = io.BytesIO(), tarfile.TarInfo("corpus.tsv")
    member.size = len(TABLE)
    with tarfile.open(fileobj=buffer, mode="w", format=kind) as archive:
        archive.addfile(member, io.BytesIO(TABLE))
    return buffer.getvalue()


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("corpus.tsv", TABLE)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("", tar(), "a tar archive"),
        (".gz", gzip.compress(tar(tarfile.GNU_FORMAT)), "a tar archive"),
        ("", zipped(), "a zip archive"),
        ("", b"7z\xbc\xaf\x27\x1c\0\4", "a 7z archive"),
        ("", b"Rar!\x1a\x07\1\0", "a RAR archive"),
        ("", POINTER, "Git LFS pointer"),
        (".xz", POINTER.replace(b"\n", b"\r\n"), "Git LFS pointer"),
        *(("", pack(TABLE), f"End its name in {suffix}") for suffix, pack in COMPRESS.items()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_reader_says_what_the_file_really_is(store_of, write, suffix, content, message):
    path = write(f"corpus{suffix}", content)
    tables = [{"path": path, "format": name} for name in ("csv", "jsonl", "squad")]
    for corpus in ({"files": {"source": path}}, *tables):
        with pytest.raises(DataError, match=message):
            store_of({**corpus, "on_error": "skip"}, ["source"])


def test_an_archive_is_known_by_its_suffix_too(make_config):
    with pytest.raises(Error, match="corpus.tar.xz is an archive"):
        make_config({"path": "corpus.tar.xz"})


def test_a_text_that_only_resembles_an_archive_is_read(store_of, write):
    lines = ["BZh9 " + "g" * 252 + "ustar  " + "x" * 300, "PAR1"]
    store = store_of({"files": {"source": write("a", "\n".join(lines))}}, ["source"])
    assert list(store.values("source")) == lines


def test_a_glob_means_the_same_after_the_file_scheme(tmp_path, write):
    paths = [write(name, "") for name in ("a.tsv", "b/b.tsv", "b/c/c.tsv")]
    assert files.expand([f"{tmp_path}/**/*.tsv"]) == paths
    assert files.expand([f"file://{tmp_path}/**/*.tsv"]) == [f"file://{path}" for path in paths]
    remote = [f"memory://{path}" for path in paths]
    for path in remote:
        write_atomically(path, b"")
    assert files.expand([f"memory://{tmp_path}/**/*.tsv"]) == remote


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", ",source,target\n0,x,y\n1,x,y\n", None),
        ("a.csv", "source,target,note\nx,y,z\n", None),
        ("a.tsv", "x\ty\nx\ty\0\0\nx\0\ty\n", ("nul_bytes", 3, 2)),
        ("a.jsonl", json.dumps({"source": "x", "target": "\0"}), ("nul_bytes", 1, 1)),
    ],
)
def test_a_warning_comes_each_time(make_config, store_of, write, caplog, name, content, expected):
    corpus = {"path": write(name, content)}
    for store in (store_of(corpus), store_of(corpus)):
        found = [(notice.kind, notice.line, notice.times) for notice in store.notices]
        assert found == [expected] * bool(expected)
    list(read_texts(make_config(corpus).sources("train"), ["source"]))
    assert caplog.text.count(f"{name}:") == 3 * bool(expected)


def test_a_vocabulary_is_built_as_its_suffix_says(make_config, write):
    text = {"tokenizer": {"type": "whitespace", "vocabulary": "words.txt.bz2"}}
    config = make_config({"files": {"text": write("a", "ba ba ko")}}, {"text": text})
    build_vocabularies(config)
    assert config.tokenizers["text"].load().encode(["ko"]).to_list() == [[4]]


def test_a_name_that_is_not_utf8_is_refused(tmp_path, write):
    path = write("sch\udcf6n.yaml", "")
    with pytest.raises(DataError, match="not UTF-8"):
        files.expand([f"{tmp_path}/*"])
    with pytest.raises(Error, match="not UTF-8"):
        load_config(path)


@pytest.mark.parametrize(
    ("sources", "targets"),
    [
        ("part1.de part10.de", "part1_mt.en part10_mt.en"),
        ("bible.de.txt europarl.de-en.de", "bible.en.txt europarl.de-en.en"),
        ("de.1 de.10 de.2", "en.01 en.10 en.02"),
    ],
)
def test_the_matches_of_globs_pair_by_name(store_of, write, sources, targets):
    for side, names in (("s1", sources), ("t2", targets)):
        for number, name in enumerate(names.split()):
            write(f"{side}/{name}", f"{number}\n")
    store = store_of({"files": {"source": "s1/*", "target": "t2/*"}})
    assert list(store.values("source")) == list(store.values("target"))
    assert store.examples == len(sources.split())


def test_files_whose_names_do_not_pair_are_refused(store_of, write):
    for name in ("1.de", "2.de", "1.en", "3.en"):
        write(name, "a\n")
    with pytest.raises(DataError, match="do not show which files belong together.*3.en"):
        store_of({"files": {"source": "*.de", "target": "*.en"}})
    assert (
        store_of({"files": {"source": ["1.de", "2.de"], "target": ["1.en", "3.en"]}}).examples == 2
    )


@pytest.mark.parametrize(
    ("patterns", "read"),
    [
        ("*.txt a.*", "a b"),
        ("b.txt ./*.txt", "b a"),
        ("*.txt a.txt", "a b"),
        ("a.txt a.txt", "a a"),
    ],
)
def test_a_file_is_read_twice_only_if_it_is_named_twice(store_of, write, patterns, read):
    for name in "ab":
        write(f"{name}.txt", f"{name}\n")
    for corpus in (
        {"files": {"text": patterns.split()}},
        {"path": patterns.split(), "format": "tsv"},
    ):
        assert list(store_of(corpus, ["text"]).values("text")) == read.split()


def test_one_target_may_serve_several_sources(store_of, write):
    for name in ("1.de", "2.de", "1.fr", "2.fr", "1.en", "2.en"):
        write(name, f"{name}\n")
    store = store_of({"files": {"source": ["*.de", "*.fr"], "target": ["*.en", "*.en"]}})
    assert list(store.values("target")) == ["1.en", "2.en"] * 2


@pytest.mark.parametrize(
    "first", ['<?xml version="1.0"?>', '\ufeff<srcset setid="newstest">', '<seg id="1">Hallo</seg>']
)
def test_markup_is_not_taken_for_sentences(store_of, write, first):
    with pytest.raises(DataError, match="a.txt:1: .*SGML or XML"):
        store_of({"files": {"text": write("a.txt", f"{first}\nmore\n")}}, ["text"])
    assert store_of({"files": {"text": write("b", "<b>bold</b> <doc>\n")}}, ["text"]).examples == 1


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz"])
def test_a_tfrecord_is_refused_wherever_it_is_cut(store_of, write, name):
    text = tf.train.Feature(bytes_list=tf.train.BytesList(value=[b"a"]))
    with tf.io.TFRecordWriter(path := write("one", "")) as file:
        file.write(tf.train.Example(features={"feature": {"Text": text}}).SerializeToString())
    record = pathlib.Path(path).read_bytes()
    packed = gzip.compress if name.endswith(".gz") else bytes
    assert list(store_of({"path": write(name, packed(record))}, ["text"]).values("text")) == ["a"]
    for size in (1, 8, 11, 12, len(record) - 1):
        with pytest.raises(DataError, match="not valid TFRecord"):
            store_of({"path": write(name, packed(record + record[:size]))}, ["text"])
