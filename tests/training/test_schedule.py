import pytest

from tfseq.config.training import Training
from tfseq.training.schedule import learning_rate


@pytest.mark.parametrize(
    ("changes", "done", "seconds", "expected"),
    [
        ({}, 0, 0, 0.01),
        ({}, 99, 0, 1),
        ({}, 399, 0, 0.5),
        ({"schedule": "constant"}, 999, 0, 1),
        ({"schedule": "constant", "warmup_updates": 0}, 0, 0, 1),
        ({"schedule": "constant", "cooldown": 0.2}, 800, 0, 1),
        ({"schedule": "constant", "cooldown": 0.2}, 950, 0, 0.25),
        ({"cooldown": 0.2, "max_minutes": 10}, 399, 540, 0.25),
    ],
)
def test_learning_rate(changes, done, seconds, expected):
    training = Training(**{"updates": 1000, "warmup_updates": 100, "learning_rate": 1, **changes})
    assert learning_rate(training, done, seconds) == pytest.approx(expected)
