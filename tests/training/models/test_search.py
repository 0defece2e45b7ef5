import collections
import itertools

import numpy as np
import pytest
import tensorflow as tf

from tfseq.training.models.search import beam_search, sampling

EOS, START, IDS, STATES = 0, 1, 4, 101


def random_models(rows, seed):
    """For each row, log probabilities by a hash of the whole prefix."""
    logits = np.random.default_rng(seed).normal(size=(rows, STATES, IDS)) * 1.5
    return tf.nn.log_softmax(logits.astype(np.float32)).numpy()


def step(source, past, ids, position):
    past = (past * 7 + tf.reshape(ids, [-1])) % STATES
    found = tf.gather(source, tf.reshape(past, tf.shape(ids)), batch_dims=1)
    return tf.reshape(found, [-1, IDS]), past


def search(*arguments):
    return searched(*arguments).ids.to_list()


def searched(models, limits, beam_size, length_penalty, n_best=1):
    return beam_search(
        step,
        tf.constant(models),
        tf.zeros([len(limits) * beam_size], tf.int32),
        tf.constant(limits, tf.int32),
        start_id=START,
        eos_id=EOS,
        beam_size=beam_size,
        length_penalty=length_penalty,
        n_best=n_best,
    )


def following(model, prefix):
    state = 0
    for id_ in (START, *prefix):
        state = (state * 7 + id_) % STATES
    return model[state]


def score(model, ids):
    return sum(following(model, ids[:place])[id_] for place, id_ in enumerate(ids))


def test_a_beam_of_one_is_greedy():
    models, limits = random_models(20, 0), list(range(1, 21))
    for model, limit, found in zip(models, limits, search(models, limits, 1, 1.0), strict=True):
        ids = []
        while len(ids) < limit and (best := following(model, ids).argmax()) != EOS:
            ids.append(best)
        assert found == ids


def test_a_beam_that_holds_everything_finds_the_likeliest():
    models = random_models(20, 1)
    bodies = [ids for size in range(5) for ids in itertools.product(range(1, IDS), repeat=size)]
    for model, found in zip(models, search(models, [4] * 20, 128, 0.0), strict=True):
        assert tuple(found) == max(bodies, key=lambda ids: score(model, (*ids, EOS)[:4]))


def test_a_row_does_not_depend_on_its_batch_mates():
    models, limits = random_models(8, 2), [9, 2, 14, 5, 1, 7, 12, 3]
    alone = [search(models[row : row + 1], [limits[row]], 3, 1.0)[0] for row in range(8)]
    assert search(models, limits, 3, 1.0) == alone


@pytest.mark.parametrize(("penalty", "expected"), [(0.0, []), (1.0, [2])])
def test_the_length_penalty_favours_the_longer(penalty, expected):
    model = np.log(np.tile(np.float32([0.7, 0.1, 0.1, 0.1]), (1, STATES, 1)))
    model[0, START] = np.log([0.4, 0.05, 0.5, 0.05])
    assert search(model, [5], 2, penalty) == [expected]


def test_a_beam_that_holds_everything_lists_the_likeliest_in_order():
    models = random_models(10, 2)
    found = searched(models, [4] * 10, 128, 0.0, n_best=6)
    bodies = [ids for size in range(5) for ids in itertools.product(range(1, IDS), repeat=size)]
    for row, model in enumerate(models):
        scored = sorted(((score(model, (*x, EOS)[:4]), list(x)) for x in bodies), reverse=True)
        own = slice(6 * row, 6 * row + 6)
        assert found.ids[own].to_list() == [ids for _, ids in scored[:6]]
        np.testing.assert_allclose(found.log_probabilities[own], [x for x, _ in scored[:6]], 1e-5)


@pytest.mark.parametrize(("temperature", "top_k"), [(1.0, None), (0.5, None), (2.0, 2)])
def test_samples_come_as_often_as_the_model_says(temperature, top_k):
    (model,), count = random_models(1, 3), 6000
    found = beam_search(
        sampling(step, temperature, top_k),
        (tf.constant([model] * count), tf.range(count, dtype=tf.int64)),
        tf.zeros([count], tf.int32),
        tf.fill([count], 2),
        start_id=START,
        eos_id=EOS,
        beam_size=1,
        length_penalty=1.0,
    )

    def chance(ids, place):
        logits = following(model, ids[:place])
        weights = np.exp(logits / temperature) * (logits >= np.sort(logits)[-(top_k or IDS)])
        return weights[ids[place]] / weights.sum()

    drawn = [(*ids, EOS)[:2] for ids in found.ids.to_list()]
    for ids, times in collections.Counter(drawn).items():
        expected = np.prod([chance(ids, place) for place in range(len(ids))])
        assert expected and times / count == pytest.approx(expected, abs=0.02)
    np.testing.assert_allclose(found.log_probabilities, [score(model, x) for x in drawn], 1e-5)
