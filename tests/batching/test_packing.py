import numpy as np
import pytest
import sentencepiece
import tensorflow as tf

import tfseq
from tests import support
from tfseq.batching.packing import _assign


@pytest.mark.parametrize("seed", range(12))
def test_no_row_overflows_in_any_feature(seed):
    rng = np.random.default_rng(seed)
    widths = rng.integers(1, 60, rng.integers(1, 4))
    lengths = rng.integers(1, widths + 1, (rng.choice([0, 1, 150]), len(widths)))
    row, count = _assign(tf.constant(lengths), widths.tolist(), tf.range(len(lengths)))
    assert set(row.numpy()) == set(range(count))
    assert all((lengths[row == number].sum(axis=0) <= widths).all() for number in range(count))


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_segments_hold_whole_examples(tmp_path, small_model, mode):
    lines = {"source": ["", *support.sentences(600, 5, 6)], "target": support.sentences(601, 6, 9)}
    config = support.pair_config(
        tmp_path, small_model, *lines.values(), method="packed", max_tokens=500
    )
    config["features"]["source"]["max_length"] = 80
    config["features"]["target"]["max_length"] = 120
    batches = support.as_numpy(tfseq.make_input_fn(config, mode, epochs=1)())
    reference = sentencepiece.SentencePieceProcessor(small_model)

    assert sorted(support.indices(batches)) == list(range(mode == "train", 601))
    assert np.mean([(b["target_segment_ids"] > 0).mean() for b in batches]) > 0.9
    for name, width in (("source", 80), ("target", 120)):
        for batch in batches:
            assert batch[f"{name}_ids"].shape[1] == width
            assert batch[f"{name}_ids"].size <= 500
            assert batch[f"{name}_update_tokens"] == (batch[f"{name}_segment_ids"] > 0).sum()
            for row, segment in np.argwhere(batch["index"] >= 0):
                ids = reference.encode(
                    lines[name][batch["index"][row, segment]], add_eos=name == "target"
                )
                inside = batch[f"{name}_segment_ids"][row] == segment + 1
                assert batch[f"{name}_ids"][row, inside].tolist() == ids
                assert batch[f"{name}_positions"][row, inside].tolist() == list(range(len(ids)))
                assert batch[f"{name}_length"][row, segment] == len(ids)
