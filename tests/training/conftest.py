import functools

import pytest

import tfseq
from tests.training import own_tasks, runs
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


@pytest.fixture(scope="session")
def own(tmp_path_factory):
    """Makes the settings of a user's task."""
    return functools.partial(own_tasks.settings, tmp_path_factory.mktemp("labelled"))


@pytest.fixture(scope="session")
def own_unbroken(own, tmp_path_factory):
    """The model folder of eight updates of `Bag` on one device. Do not change it."""
    folder = tmp_path_factory.mktemp("own_unbroken")
    Trainer(own(), folder).run()
    return folder
