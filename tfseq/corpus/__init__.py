"""From the files that people have to blocks of examples that a graph can seek."""

from tfseq.corpus.readers import read_texts
from tfseq.corpus.reorder import reordered_store
from tfseq.corpus.store import Location, Store, open_store
from tfseq.support.lines import read_lines

__all__ = ["Location", "Store", "open_store", "read_lines", "read_texts", "reordered_store"]
