"""An S3 server on this host, which is reached through a proxy, with dummy keys."""

import logging
import uuid

import fsspec
import pytest

from tests import support
from tfseq.support import storage
from tools.proxy import Proxy

SOURCES, TARGETS = support.sentences(3000), support.sentences(3000, seed=1)


@pytest.fixture(scope="session")
def s3_port():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield server.get_host_and_port()[1]
    server.stop()


class Bucket:
    """`system` reaches it directly, and a config with its `settings` through the proxy."""

    def __init__(self, port, proxy):
        self.proxy, self.url = proxy, f"s3://b{uuid.uuid4().hex}"
        self.system = fsspec.filesystem(
            "s3", endpoint_url=f"http://127.0.0.1:{port}", use_listings_cache=False
        )
        self.system.mkdir(self.url)
        # The client's own tries are slow, and would hide tfseq's.
        once = {"retries": {"total_max_attempts": 1}}
        self.settings = {
            "cache_dir": f"{self.url}/cache",
            "storage_options": {"s3": {"endpoint_url": proxy.url, "config_kwargs": once}},
        }

    def put(self, name, path):
        self.system.put_file(str(path), f"{self.url}/{name}")
        return f"{self.url}/{name}"

    def glob(self, pattern):
        return [f"s3://{each}" for each in self.system.glob(f"{self.url}/{pattern}")]


@pytest.fixture
def bucket(s3_port, monkeypatch):
    for name, value in {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    with Proxy(s3_port) as proxy:
        # Not even a config without options can then reach another host.
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield Bucket(s3_port, proxy)
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    storage.use_settings(storage.StorageSettings())


@pytest.fixture
def local(tmp_path, small_model):
    """A config of local files."""
    config = support.pair_config(tmp_path, small_model, SOURCES, TARGETS, pool_size=700)
    return config | {"data": {"train": config["data"]["train"]}}


@pytest.fixture
def remote(bucket, local, small_model):
    """The same, with its files, its tokenizer and its cache in the bucket."""
    files = {
        x: bucket.put(f"raw/a.{x}", path) for x, path in local["data"]["train"]["files"].items()
    }
    tokenizer = {"type": "sentencepiece", "model": bucket.put("sp.model", small_model)}
    features = {name: each | {"tokenizer": tokenizer} for name, each in local["features"].items()}
    return local | bucket.settings | {"features": features, "data": {"train": {"files": files}}}
