"""The order of updates is a stored format: a position means nothing if the order moves."""

import copy
import json

import pytest

from tests.stored import epochs
from tfseq.support import order, randomness

PINNED = json.loads(epochs.DIGESTS.read_text())


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("epochs")
    epochs.write_corpora(folder)
    cases = epochs.cases(folder)
    # Its release put an EOS after every piece.
    cases["split"][0]["features"]["text"]["eos_after_cut"] = True
    return cases


def is_as_released(name, cases):
    pinned = PINNED[name]
    found = epochs.digest(*cases[name], pinned["start"], pinned["keys"])
    return found == {key: pinned[key] for key in ("batches", "sha256")}


def test_every_case_is_pinned(cases):
    assert cases.keys() == PINNED.keys()


@pytest.mark.parametrize("name", PINNED)
def test_a_released_position_leads_to_the_released_batches(name, cases):
    assert is_as_released(name, cases)


@pytest.mark.parametrize(
    ("name", "constant", "value"),
    [
        ("default_pool", "POOL_EXAMPLES", 2**16 + 1),
        ("many_bytes", "POOL_BYTES", 2**26),
        ("windows", "ROWS_DRAW", 3),
        ("split", "ROTATION_DRAW", 2),
    ],
)
def test_the_digests_notice_a_changed_constant(name, constant, value, cases, monkeypatch):
    monkeypatch.setattr(order, constant, value)
    assert not is_as_released(name, cases)


def test_the_digests_notice_another_derivation_of_seeds(cases, monkeypatch):
    mixed = randomness.mixed
    monkeypatch.setattr(randomness, "mixed", lambda *vectors: mixed(*vectors[::-1]))
    assert not is_as_released("split", cases)


def of_format_3(name, cases):
    if name != "phases":
        return cases[name][0]
    config = copy.deepcopy(cases["split"][0])
    first = config["data"]["train"]
    second = {"files": {"text": first["files"]["text"].replace("documents.txt", "b.source")}}
    phases = [{"weights": {0: 1, 1: 2}, "until": {"tokens": 30_000}}, {"temperature": 2}]
    config["data"]["train"] = {"corpora": [first, second], "phases": phases, "weight_by": "tokens"}
    config["data"]["eval"] = {"holdout": 20}
    config["batching"] |= {"method": "concatenated"}
    return config


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("split", "639c91d39a0dcc0d"),
        ("many_bytes", "9ebd9f03e28a905a"),
        ("phases", "3e158b41f63ddeac"),
    ],
)
def test_the_order_of_format_3_stays(name, expected, cases):
    found = epochs.digest(of_format_3(name, cases), 1, None, ["index", "position", "text_ids"])
    assert found["sha256"][:16] == expected
