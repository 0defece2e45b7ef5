"""A corpus's blocks and its SHA-256 hash, both of which take one pass from its start to its end."""

import collections
import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfseq.corpus.pages import INDEX, MALFORMED, example_bytes, keys_of
from tfseq.corpus.store import Store, table_as_text, table_of_text
from tfseq.support import order
from tfseq.support.packed_texts import edges_of
from tfseq.support.progress import progress


class Blocks:
    """Those of one store. By block: its examples, their bytes, and those of the largest."""

    def __init__(self, store: Store) -> None:
        key = f"blocks {order.BLOCK_EXAMPLES} {order.BLOCK_BYTES}"
        table, self.fingerprint = store.entry.remembered(key, functools.partial(_read, store))
        self.sizes, self.bytes, self.largest = table_of_text(table, 3).T
        self.examples, self.text_bytes = store.examples, store.text_bytes


class BlockTable:
    """Numbers blocks across the stores of a shelf.

    Attributes:
      sizes, bytes, largest: By block, as in `Blocks`.
      firsts: By block, the number of its first example.
      starts: By store, and one more: the number of its first block.
    """

    def __init__(self, corpora: Sequence[Blocks]) -> None:
        self.corpora = corpora
        self.sizes = np.concatenate([each.sizes for each in corpora])
        self.bytes = np.concatenate([each.bytes for each in corpora])
        self.largest = np.concatenate([each.largest for each in corpora])
        self.firsts = edges_of(self.sizes)[:-1]
        self.starts = np.cumsum([0, *(len(each.sizes) for each in corpora)])


def _read(store: Store) -> tuple[str, str]:
    values = [each for each in store.columns if each != INDEX]
    hashes: dict[str, Any] = collections.defaultdict(hashlib.sha256)
    blocks: list[tuple[int, int, int]] = []
    rest = np.zeros(0, np.int64)
    with progress(
        "Reading the corpus once, for a position of an earlier release", store.examples
    ) as advance:
        for batch in store.batches([*values, MALFORMED]):
            for name, flat in batch.items():
                for key, content in zip(
                    keys_of(name, len(flat.lengths)), flat.contents, strict=True
                ):
                    hashes[key].update(content)
            sizes = example_bytes(batch, values)
            rest = _cut(np.concatenate([rest, sizes]), blocks)
            advance(len(sizes))
    blocks += [(len(rest), rest.sum(), rest.max())] if len(rest) else []
    whole = hashlib.sha256()
    for column in sorted([*values, MALFORMED]):
        whole.update(f"{column.name} {column.kind} {column.rank}\n".encode())
        for key in keys_of(column.name, column.rank):
            whole.update(hashes[key].digest())
    return table_as_text(blocks), whole.hexdigest()


def _cut(sizes: np.ndarray, blocks: list[tuple[int, int, int]]) -> np.ndarray:
    """Adds the blocks that examples of these sizes fill, and returns the sizes of the rest."""
    edges, start = edges_of(sizes), 0
    while True:
        full = int(edges.searchsorted(edges[start] + order.BLOCK_BYTES))
        end = min(start + order.BLOCK_EXAMPLES, full)
        if end > len(sizes):
            return sizes[start:]
        blocks.append((end - start, edges[end] - edges[start], sizes[start:end].max()))
        start = end
