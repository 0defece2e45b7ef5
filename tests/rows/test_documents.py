import collections

import numpy as np
import pytest

import tfseq
from tests import support


@pytest.mark.parametrize("layout", ["flat", "stacked"])
def test_windows_rebuild_each_document_and_carry_its_label(tmp_path, small_model, layout):
    texts = [*support.sentences(50, longest=40), ""]
    tokenizer = {"type": "sentencepiece", "model": small_model}
    files = {
        "text": support.write_lines(tmp_path / "text", texts),
        "label": support.write_lines(tmp_path / "label", [n % 3 for n in range(len(texts))]),
    }
    config = {
        "features": {
            "text": {"tokenizer": tokenizer, "bos": True, "eos": True},
            "label": {"type": "label"},
        },
        "data": {"train": {"files": files}},
        "windows": {"length": 20, "overlap": 5, "layout": layout},
        "batching": {"max_tokens": 300},
    }
    windows = {}
    for batch in tfseq.make_input_fn(config, epochs=1)().as_numpy_iterator():
        assert batch["text_ids"].size <= 300 and batch["text_ids"].shape[-1] <= 20
        assert (batch["label"] == batch["index"] % 3).all()
        for place in map(tuple, np.argwhere(batch["text_length"])):
            ids = batch["text_ids"][place][: batch["text_length"][place]].tolist()
            windows[batch["index"][place[0]], batch["window"][place]] = ids

    reference, rebuilt = tfseq.load_tokenizer(tokenizer), collections.defaultdict(list)
    for (index, number), (first, *ids, last) in sorted(windows.items()):
        assert (first, last) == (reference.bos_id, reference.eos_id)
        assert not number or ids[:5] == rebuilt[index][-5:]
        rebuilt[index] += ids[5 * bool(number) :]
    assert list(rebuilt.values()) == reference.encode(texts[:-1]).to_list()
