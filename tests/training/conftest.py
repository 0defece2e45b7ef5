import functools

import pytest

import tfseq
from tests.training import runs
from tfseq.training.loop import Trainer


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return runs.write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def settings(small_model, corpus):
    return functools.partial(runs.settings, small_model, corpus)


@pytest.fixture(scope="session")
def unbroken(settings, tmp_path_factory):
    """The model folder of ten updates on one device, without dropout. Do not change it."""
    folder = tmp_path_factory.mktemp("unbroken")
    Trainer(tfseq.load_config(settings()), str(folder)).run()
    return folder
