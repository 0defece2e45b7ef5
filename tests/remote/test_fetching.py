"""The parts beneath a store, each against a plain reference."""

import os
import random
import zlib

import google_crc32c
import pytest
import tensorflow as tf

from tfseq.support.checksums import Checksum
from tfseq.support.fetching import Fetcher, Range, RemoteFile
from tfseq.support.tfrecords import framed, records_in

CONTENT = random.Random(0).randbytes(2**22)


class Server:
    def __init__(self):
        self.asked = []

    def cat_file(self, name, start, end):
        self.asked.append(end - start)
        return CONTENT[start:end]


@pytest.fixture
def file():
    return RemoteFile("memory://a", len(CONTENT), "", Server(), "a")


@pytest.mark.parametrize("disk_bytes", [1000, 50_000, 10**7])
def test_any_ranges_come_whole_through_a_disk_of_any_size(file, disk_bytes):
    fetcher, rng = Fetcher(disk_bytes), random.Random(disk_bytes)
    for _ in range(60):
        starts = rng.choices(range(0, 90_000, 500), k=rng.randint(1, 9))
        ranges = [Range(file, start, start + rng.randint(1, 5000)) for start in starts]
        found = fetcher.read(ranges, bytes, rng.choice([0, 0.25]))
        assert list(found) == [CONTENT[start:end] for _, start, end in ranges]
        assert os.fstat(fetcher._disk.fileno()).st_size <= disk_bytes


def test_places_that_are_read_on_take_few_requests_and_no_byte_twice(file):
    fetcher = Fetcher(2**23)
    for turn in range(256):
        ranges = [
            Range(file, at + 1024 * turn, at + 1024 * (turn + 1)) for at in range(0, 2**22, 2**18)
        ]
        assert len(list(fetcher.read(ranges, bytes, 0.25))) == 16
    assert sum(file.system.asked) == len(CONTENT) and len(file.system.asked) <= 16 * 6


def test_checksums_of_parts_give_that_of_the_whole():
    rng, whole = random.Random(0), Checksum()
    cuts = [0, 0, *sorted(rng.sample(range(len(CONTENT)), 9)), len(CONTENT)]
    for start, end in zip(cuts, cuts[1:], strict=False):
        whole = whole.followed_by(Checksum().extended(CONTENT[start:end]))
    assert whole == (len(CONTENT), zlib.crc32(CONTENT), google_crc32c.value(CONTENT))


def test_records_are_framed_as_tensorflow_does_it(tmp_path):
    records = [b"", b"a", CONTENT[:999]]
    with tf.io.TFRecordWriter(str(tmp_path / "a")) as writer:
        for record in records:
            writer.write(record)
    content = (tmp_path / "a").read_bytes()
    assert b"".join(map(framed, records)) == content
    assert list(records_in(content[at : at + 7] for at in range(0, len(content), 7))) == records
    for at in (0, 9, 28, 30, len(content) - 1):
        with pytest.raises(ValueError, match="checksum"):
            list(records_in([content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]]))
    with pytest.raises(ValueError, match="cut short"):
        list(records_in([content[:-1]]))
