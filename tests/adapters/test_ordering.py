import numpy as np
import pytest

import tfseq


def test_outputs_stream_in_order_without_fillers():
    def results():
        yield {"index": [1, -1, 0]}, {"text": ["b", "filler", "a"], "score": np.array([2, 0, 1])}
        raise AssertionError("read further than needed")

    restored = tfseq.restore_order(results())
    assert [next(restored), next(restored)] == [
        {"text": "a", "score": 1},
        {"text": "b", "score": 2},
    ]


def test_packed_batches_have_an_output_per_segment():
    results = [({"index": [[2, 0], [1, -1]]}, np.array([[20, 0], [10, 99]]))]
    assert list(tfseq.restore_order(results)) == [0, 10, 20]


@pytest.mark.parametrize("index", [[0, 2], [0, 0, 1]])
def test_a_missing_or_repeated_example_is_an_error(index):
    with pytest.raises(tfseq.DataError, match="Example 1 is due"):
        list(tfseq.restore_order([({"index": index}, index)]))
