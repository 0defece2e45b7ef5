"""`input_fn.numpy()`."""

import itertools
import json

import numpy as np
import pytest
import tensorflow as tf

import tfseq


def input_fn_for(**batching):
    records = [{"text": [number + 1] * (1 + number % 7)} for number in range(40)]
    config = {
        "features": {"text": {"type": "ids", "max_length": 8}},
        "data": {"train": {"records": records}},
        "batching": batching,
    }
    return tfseq.make_input_fn(config, epochs=2)


def as_lists(batches):
    return [{key: each.tolist() for key, each in batch.items()} for batch in batches]


def test_a_state_goes_on_from_any_batch_also_within_an_update():
    input_fn = input_fn_for(max_sentences=16, max_sentences_per_device=6)
    whole = list(input_fn().as_numpy_iterator())
    expected = as_lists({k: x for k, x in each.items() if k != "position"} for each in whole)
    batches, states = input_fn.numpy(), []
    for wanted in expected:
        states.append(json.dumps(batches.get_state()))
        assert as_lists([next(batches)]) == [wanted]
    last_inside = max(at for at, each in enumerate(whole) if not each["ends_update"]) + 1
    for at in (0, 1, last_inside):
        batches.set_state(json.loads(states[at]))
        assert as_lists(batches) == expected[at:]

    with pytest.raises(tfseq.CheckpointError, match="middle of an update"):
        batches.set_state(json.loads(states[last_inside]) | {"division": [2, 2, None, 6]})
    with pytest.raises(tfseq.CheckpointError, match="Upgrade tfseq"):
        batches.set_state({"version": 2, "position": None})
    with pytest.raises(tfseq.CheckpointError, match="Pass a result of get_state"):
        batches.set_state(whole[0]["position"])


@pytest.mark.parametrize(
    "batching",
    [{"method": "packed", "max_tokens": 48}, {"fixed_shapes": 1, "max_sentences": 16}],
    ids=["packed", "fixed_shapes"],
)
def test_every_array_has_one_shape_on_every_worker(batching):
    input_fn = input_fn_for(**batching)
    contexts = (tf.distribute.InputContext(2, worker, 2) for worker in (0, 1))
    batches = list(itertools.chain(*map(input_fn.numpy, contexts)))
    assert len({tuple((key, each.shape) for key, each in x.items()) for x in batches}) == 1
    indices = np.concatenate([each["index"].ravel() for each in batches])
    weights = np.concatenate([each["weight"].ravel() for each in batches])
    assert sorted(indices[indices >= 0]) == sorted([*range(40)] * 2)
    assert (weights == (indices >= 0)).all()
