"""`names: auto`."""

import pytest
import tensorflow as tf

import tfseq
from tests import support
from tfseq.corpus import names
from tfseq.training import checkpoints, model_dir

FEATURES = {"ids": {"type": "ids"}, "label": {"type": "label", "names": "auto"}}


def labelled(*labels):
    return {"records": [{"ids": [1], "label": label} for label in labels]}


def settings(*corpora, **splits):
    return {"features": FEATURES, "data": {"train": list(corpora), **splits}}


def names_of(config, feature="label"):
    return tfseq.load_config(config).features[feature].names


def test_the_order_is_that_of_the_names_alone():
    labels = ["b", 10, " a ", "9", True, "O", 0, "ä"]
    expected = ("0", "9", "10", "O", "a", "b", "true", "ä")
    assert names_of(settings(labelled(*labels))) == expected
    assert names_of(settings(labelled(*labels[3:]), labelled(*labels[4::-1]))) == expected


def test_the_tag_o_comes_first_and_a_skipped_example_adds_none(tmp_path, monkeypatch):
    path = support.write_lines(tmp_path / "a.conll", ["a O", "b B-x", "", "c I-y", "d", "", "e A"])
    text = {"tokenizer": {"type": "whitespace", "vocabulary": "unused"}}
    features = {"text": text, "tags": {"type": "tags", "of": "text", "names": "auto"}}
    config = {"features": features, "data": {"train": {"path": path, "on_error": "skip"}}}
    assert names_of(config, "tags") == ("O", "A", "B-x")
    with monkeypatch.context() as patch:
        patch.delattr(names, "read_records")
        assert names_of(config, "tags") == ("O", "A", "B-x")
    support.write_lines(path, ["a Z"])
    assert names_of(config, "tags") == ("Z",)


def test_every_split_and_a_users_dataset_get_the_ids_of_training():
    config = settings(labelled("c", "a", "b"), eval=labelled("c"), infer=labelled("cc"))
    input_fn = tfseq.make_input_fn(config, "eval")
    assert input_fn.config.features["label"].names == ("a", "b", "c")
    assert list(input_fn.values("label")) == [2]
    (batch,) = tfseq.batches(tf.data.Dataset.from_tensors({"ids": [1], "label": "b"}), config)
    assert batch["label"].numpy().tolist() == [1]
    with pytest.raises(tfseq.DataError, match="found 'cc', which is not in `names`"):
        tfseq.make_input_fn(config, "infer")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        *(
            (settings(labelled("a", bad)), ":2: label: found .*(no class|one name)")
            for bad in ("", None, [1])
        ),
        (settings(labelled(1.0, float("nan"))), "found nan"),
        (settings(labelled()), "no label to take its names from"),
        (settings(labelled(*range(11))), "over 10 classes"),
        ({"features": FEATURES}, "no data.train"),
    ],
)
def test_what_gives_no_names_is_refused(monkeypatch, config, message):
    monkeypatch.setattr(names, "MOST_NAMES", 10)
    with pytest.raises(tfseq.Error, match=message):
        tfseq.load_config(config)


def test_a_model_keeps_its_names_when_the_data_changes(tmp_path, monkeypatch):
    folder, later = str(tmp_path), settings(labelled("a", "no"))
    model_dir.save_config(folder, tfseq.load_config(settings(labelled("yes", "no"))))
    assert names_of(model_dir.config_for(folder, later)) == ("a", "no")
    monkeypatch.setattr(checkpoints, "complete", lambda _: ["a checkpoint"])
    assert names_of(model_dir.read_config(folder)) == ("no", "yes")
    assert names_of(model_dir.config_for(folder, later)) == ("no", "yes")
