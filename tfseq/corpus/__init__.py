"""From the files that people have to blocks of examples that a graph can seek."""

from tfseq.corpus.readers import read_texts
from tfseq.corpus.reorder import reordered_store
from tfseq.corpus.settings import Corpus
from tfseq.corpus.source import Source
from tfseq.corpus.store import Location, Store, open_store

__all__ = ["Corpus", "Location", "Source", "Store", "open_store", "read_texts", "reordered_store"]
