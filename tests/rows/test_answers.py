import itertools

import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import questions, support
from tfseq.rows.questions.scores import squad_scores

RECORDS = [*questions.synthetic(30), questions.record("empty", "ba?", "")]
CONTEXTS = [each["context"] for each in RECORDS]
LOWEST = np.finfo(np.float32).min


@pytest.fixture(scope="module", params=["flat", "stacked"])
def results(request, tmp_path_factory):
    """Batches with fillers, and logits that often tie."""
    folder, rng = tmp_path_factory.mktemp("answers"), np.random.default_rng(0)
    config = questions.config(folder, RECORDS, windows={"layout": request.param}, max_tokens=256)
    dataset = tfseq.make_input_fn(config, "infer")(tf.distribute.InputContext(1, 0, 9))
    return [
        (batch, rng.integers(-9, 9, (2, *batch["input_ids"].shape)).astype(np.float32))
        for batch in support.as_numpy(dataset)
    ]


def by_trying_every_span(results, max_length, threshold):
    named = [{**batch, "starts": start, "ends": end} for batch, (start, end) in results]
    windows = questions.windows_of(named, ("offsets", "starts", "ends"))
    for index in range(len(RECORDS)):
        own = [windows[key] for key in sorted(windows) if key[0] == index]
        spans = [
            (each["starts"][i] + each["ends"][j], each["offsets"][i][0], each["offsets"][j][1])
            for each in own
            for i, j in itertools.combinations_with_replacement(range(len(each["ends"])), 2)
            if j - i < max_length and each["offsets"][i][0] >= 0 and each["offsets"][j][0] >= 0
        ]
        score, start, end = max(spans, key=lambda span: span[0], default=(LOWEST, 0, 0))
        no_answer = min(each["starts"][0] + each["ends"][0] for each in own)
        if threshold is not None and no_answer - score > threshold:
            start = end = 0
        yield tfseq.Answer(CONTEXTS[index][start:end], start, end, score, no_answer)


@pytest.mark.parametrize(("max_length", "threshold"), [(1, None), (4, -15), (999, 0)])
def test_the_answer_is_the_best_of_all_spans(results, max_length, threshold):
    found = tfseq.best_answers(
        reversed(results), CONTEXTS, max_length=max_length, no_answer_threshold=threshold
    )
    assert found == list(by_trying_every_span(results, max_length, threshold))
    assert threshold != -15 or 3 < sum(not each.text for each in found) < 27


def test_what_cannot_be_decoded_is_explained(results):
    batch, logits = results[0]
    for given, contexts, message in [
        (results[:1], CONTEXTS, "has no window"),
        ([], CONTEXTS, "Question 0 has no window"),
        (results, CONTEXTS[:5], "Question 5 has no context"),
        ([(batch, logits[..., 1:])], CONTEXTS, "shapes"),
        ([(batch, logits * np.nan)], CONTEXTS, "NaN"),
    ]:
        with pytest.raises(tfseq.DataError, match=message):
            tfseq.best_answers(given, contexts)


@pytest.mark.parametrize(
    ("prediction", "answers", "exact_match", "f1"),
    [
        ("The  Eiffel-Tower!", ["eiffeltower"], 100, 100),
        ("red red car", ["a blue van", "red car park"], 0, 200 / 3),
        ("theatre", ["atre"], 0, 0),
        ("", [], 100, 100),
        ("car", [], 0, 0),
        ("", ["car", "the"], 0, 0),
    ],
)
def test_scores_follow_squads_rules(prediction, answers, exact_match, f1):
    expected = {"exact_match": exact_match, "f1": f1}
    assert squad_scores([prediction], [answers]) == pytest.approx(expected)


def test_questions_with_and_without_answers_are_scored_apart():
    scores = squad_scores(["car", "car", ""], [["car"], [], []])
    assert (scores["has_answer_f1"], scores["no_answer_f1"]) == (100, 50)
