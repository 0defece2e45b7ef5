"""From the files that people have to stores of examples that a graph can seek."""

from tfseq.corpus.readers import read_texts
from tfseq.corpus.reorder import reordered_store
from tfseq.corpus.settings import Corpus
from tfseq.corpus.source import Source
from tfseq.corpus.store import Location, Store
from tfseq.corpus.storing import open_store, open_stores

__all__ = [
    "Corpus",
    "Location",
    "Source",
    "Store",
    "open_store",
    "open_stores",
    "read_texts",
    "reordered_store",
]
