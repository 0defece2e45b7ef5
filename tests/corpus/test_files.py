"""Compression, files that are not what they seem, globs, and the readers' warnings."""

import bz2
import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile

import pytest
from backports import zstd

from tests import support
from tfseq import DataError, Error, load_config
from tfseq.corpus import read_texts
from tfseq.pipeline.vocabularies import build_vocabularies
from tfseq.support import files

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
    parts = [b"a" * 2**20, random.Random(0).randbytes(2**19 + 5), b"b" * 2**19]
    pieces = list(files.read_pieces(write(f"a{suffix}", b"".join(map(COMPRESS[suffix], parts)))))
    assert b"".join(pieces) == b"".join(parts) and max(map(len, pieces)) <= 2**19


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
    with pytest.raises(DataError, match="only on local files"):
        files.expand(["ram://corpus/**/*.tsv"])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "source,target,,\nx,y,,\nx,one, two,\nx,a,,b\n", ("nameless_column", 3, 2)),
        ("a.tsv", "x\ty\t\nx\tone\ttwo\n", ("nameless_column", 2, 1)),
        ("a.csv", ",source,target\n0,x,y\n1,x,y\n", None),
        ("a.csv", "source,target,note\nx,y,z\n", None),
        ("a.tsv", "x\ty\nx\ty\0\0\nx\0\ty\n", ("nul_bytes", 3, 2)),
        ("a.jsonl", json.dumps({"source": "x", "target": "\0"}), ("nul_bytes", 1, 1)),
        ("a.tsv", '"a"\t"b"\n"c"\t"d"\n', ("quotes_kept", 1, 1)),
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
