import pytest

import tfseq

TEXT = {"tokenizer": {"type": "wordpiece", "vocabulary": "vocab.txt"}}


def qa(features=None, **sections):
    features = {"question": TEXT, "context": TEXT, **(features or {})}
    return {"task": "qa", "features": features, **sections}


def test_qa_has_windows_by_default():
    windows = tfseq.load_config(qa()).windows
    assert (windows.length, windows.overlap, windows.layout) == (384, 128, "flat")


def test_one_token_of_progress_is_room_enough():
    assert tfseq.load_config(qa(windows={"overlap": 316})).windows.overlap == 316


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (qa(windows={"overlap": 317}), "overlap is 317.* room for 317 .* over 384"),
        (qa(windows={"stride": 1}), "unknown key 'stride'"),
        (qa(batching={"method": "packed"}), "cannot be packed"),
        (qa(batching={"sort_by": "context"}), "Remove batching.sort_by"),
        (qa(batching={"fixed_shapes": 2}, windows={"layout": "stacked"}), "layout: flat"),
        (qa(batching={"fixed_shapes": 2, "max_tokens": 3000}), "8 x 384"),
        (qa(batching={"max_tokens": 383}), "windows.length .*max_tokens is 383"),
        (qa(batching={"max_tokens": 999, "max_tokens_per_device": 383}), "per_device is 383"),
        (qa({"context": {**TEXT, "max_length": 512}}), "context.max_length does not apply"),
        (qa({"context": {**TEXT, "pad_to": 384}}), "pad_to_length"),
        (qa({"context": {"tokenizer": {"type": "sentencepiece", "model": "m"}}}), "differ"),
        (qa({"title": TEXT}), "third text"),
        (qa({"offsets": {"type": "number"}}), "already use this name"),
        (qa({"tag": {"type": "ids", "rank": 1, "max_per_token": 2}}), "rank: 2"),
        (qa(data={"train": {"path": "a.tsv"}}), "reads JSON, JSON Lines"),
        ({"features": {"a": TEXT, "b": TEXT}, "windows": {}}, "windows.feature must name"),
        ({"features": {"a": TEXT}, "windows": {"length": 128}}, "could not advance"),
        ({"features": {"a": {"type": "ids", "max_per_token": 2}}}, "only with `task: qa`"),
    ],
)
def test_settings_that_windows_cannot_meet_are_refused(config, message):
    with pytest.raises(tfseq.ConfigError, match=message):
        tfseq.load_config(config)
