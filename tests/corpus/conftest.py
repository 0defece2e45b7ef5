import pytest

from tfseq.config import parse_config
from tfseq.corpus import open_store

TEXT = {"tokenizer": {"type": "whitespace", "vocabulary": "unused.txt"}}


@pytest.fixture
def make_config(tmp_path, monkeypatch):
    """Makes configs in the test's own folder. A feature is a name, for text, or has settings."""
    monkeypatch.chdir(tmp_path)

    def make(corpus, features=("source", "target"), mode="train", cache_dir="cache"):
        given = features if isinstance(features, dict) else dict.fromkeys(features)
        features = {name: settings or TEXT for name, settings in given.items()}
        return parse_config({"cache_dir": cache_dir, "features": features, "data": {mode: corpus}})

    return make


@pytest.fixture
def store_of(make_config):
    def open_(corpus, features=("source", "target"), mode="train", **options):
        config = make_config(corpus, features, mode, **options)
        return open_store(config.sources(mode)[0], config.cache_dir)

    return open_


@pytest.fixture
def write(tmp_path):
    def write_(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write_
