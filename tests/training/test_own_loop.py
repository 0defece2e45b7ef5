"""The loop that docs/keras.md gives to users."""

import pathlib
import re

import numpy as np
import pytest
import tensorflow as tf

from tests.training import runs

pytestmark = pytest.mark.slow

PAGE = pathlib.Path(__file__).parents[2] / "docs" / "keras.md"


def test_it_trains_alike_on_one_device_and_on_two_with_a_cap(settings, tmp_path, monkeypatch):
    code = re.search(r"## Your own loop.*?```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    code = code.replace("tf.distribute.MirroredStrategy()", "given")
    monkeypatch.chdir(tmp_path)
    results = []
    for strategy, cap in ((tf.distribute.get_strategy(), None), (runs.two_devices(), 2)):
        config = settings(batching={"max_sentences_per_device": cap})
        runs.write_config(tmp_path / "config.yaml", config)
        monkeypatch.setattr("random.randint", lambda low, high: 1)  # Keras's default seeds
        exec(code, names := {"given": strategy})
        assert names["step"].experimental_get_tracing_count() == 1
        assert names["position"][:3] == [0, 0, 3]
        results.append(names["model"].get_weights())
    assert np.abs(results[0][-1]).min() > 0, "the bias has moved"
    for alone, shared in zip(*results, strict=True):
        np.testing.assert_allclose(alone, shared, atol=1e-4)
