"""The order of updates is a stored format: a position means nothing if the order moves."""

import json

import pytest

from tests.stored import epochs

PINNED = json.loads(epochs.DIGESTS.read_text())


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("epochs")
    epochs.write_corpora(folder)
    return epochs.cases(folder)


def is_as_released(name, cases):
    pinned = PINNED[name]
    found = epochs.digest(*cases[name], pinned["start"], pinned["keys"])
    return found == {key: pinned[key] for key in ("batches", "sha256")}


def test_every_case_is_pinned(cases):
    assert cases.keys() == PINNED.keys()


@pytest.mark.parametrize("name", PINNED)
def test_a_released_position_leads_to_the_released_batches(name, cases):
    assert is_as_released(name, cases)
