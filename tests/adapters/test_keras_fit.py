import keras
import pytest
import tensorflow as tf

import tfseq


def arranged(batch, *arguments, **options):
    dataset = tf.data.Dataset.from_tensors(batch)
    dataset = tfseq.for_keras(dataset, *arguments, **{"start_id": 0, **options})
    return tf.nest.map_structure(lambda t: t.numpy().tolist(), dataset.get_single_element())


PAIRS = {
    "source_ids": [[4], [0]],
    "source_length": [1, 0],
    "source_update_tokens": 1,
    "target_ids": [[5, 6, 2], [7, 2, 0]],
    "target_length": [3, 2],
    "weight": [1.0, 0.5],
    "index": [0, 1],
}


def test_a_target_is_shifted_and_its_padding_has_no_weight():
    x, y, weight = arranged(PAIRS, start_id=1)
    assert x.keys() == {"source_ids", "source_length", "target_inputs", "target_length"}
    assert (x["target_inputs"], y) == ([[1, 5, 6], [1, 7, 2]], PAIRS["target_ids"])
    assert weight == [[1, 1, 1], [0.5, 0.5, 0]]


def test_a_packed_row_never_predicts_across_documents():
    batch = {
        "text_ids": [[5, 2, 6, 7, 2, 0]],
        "text_segment_ids": [[1, 1, 2, 2, 2, 0]],
        "text_positions": [[0, 1, 0, 1, 2, 0]],
        "text_length": [[2, 3]],
        "weight": [[1.0, 3.0]],
    }
    x, _, weight = arranged(batch, start_id=1)
    assert x["text_inputs"][0][:5] == [1, 5, 1, 6, 7]
    assert weight == [[1, 1, 3, 3, 3, 0]]


def test_a_lone_scalar_is_the_target():
    batch = {"text_ids": [[4]], "text_length": [1], "text_class": [3], "weight": [1.0]}
    assert arranged(batch, inputs=["text_ids"]) == ({"text_ids": [[4]]}, [3], [1])


def test_an_unknown_key_is_named():
    with pytest.raises(tfseq.ConfigError, match="Did you mean 'source_ids'"):
        arranged(PAIRS, inputs=["source_id"])


PROMPTS = {
    "text_ids": [[9, 5, 6, 2], [9, 7, 2, 0]],
    "text_length": [4, 3],
    "text_type_ids": [[0, 0, 1, 1], [0, 1, 1, 0]],
    "text_loss_mask": [[0.0, 0, 1, 1], [0, 1, 1, 0]],
    "text_update_loss_tokens": 4,
    "update_examples": 2,
    "weight": [1.0, 0.5],
}
TAGGED = {
    "text_ids": [[5, 6, 7, 8, 0]],
    "text_length": [[3, 1]],
    "text_segment_ids": [[1, 1, 1, 2, 0]],
    "text_positions": [[0, 1, 2, 0, 0]],
    "text_word_ids": [[0, 0, 1, 0, -1]],
    "tags": [[1, 0, 2, 1, 0]],
    "tags_loss_mask": [[1.0, 0, 1, 1, 0]],
    "tags_update_loss_tokens": 3,
    "weight": [[1.0, 3.0]],
}


def test_a_loss_mask_enters_the_weights_and_no_new_key_the_inputs():
    x, y, weight = arranged(PROMPTS)
    assert x.keys() == {"text_inputs", "text_length"}
    assert (y, weight) == (PROMPTS["text_ids"], [[0, 0, 1, 1], [0, 0.5, 0.5, 0]])
    x, y, weight = arranged(TAGGED)
    assert x.keys() == {"text_ids", "text_length", "text_segment_ids", "text_positions"}
    assert (y, weight) == (TAGGED["tags"], [[1, 0, 1, 3, 0]])


def test_masked_tokens_are_predicted_in_place():
    labels = [[0, 0, 3, 4], [0, 3, 4, 0]]
    x, y, weight = arranged(PROMPTS | {"text_labels": labels})
    assert x == {key: PROMPTS[key] for key in ("text_ids", "text_length")}
    assert (y, weight) == (labels, [[0, 0, 1, 1], [0, 0.5, 0.5, 0]])


def test_keras_hubs_names():
    names = ["token_ids", "padding_mask", "segment_ids"]
    real = [[1, 1, 1, 1], [1, 1, 1, 0]]
    x, y, _ = arranged(PROMPTS | {"label": [1, 0]}, inputs=names)
    assert [*x.values(), y] == [PROMPTS["text_ids"], real, PROMPTS["text_type_ids"], [1, 0]]

    x, y, weight = arranged(PROMPTS, inputs=names[:2])
    assert x == {"token_ids": PROMPTS["text_ids"], "padding_mask": real}
    assert (y, weight) == ([[5, 6, 2, 0], [7, 2, 0, 0]], [[0, 1, 1, 0], [0.5, 0.5, 0, 0]])

    x, y, _ = arranged(PAIRS, inputs=["encoder_padding_mask", "decoder_token_ids"], start_id=1)
    assert x == {"encoder_padding_mask": [[1], [0]], "decoder_token_ids": [[1, 5, 6], [1, 7, 2]]}
    for batch, message in ((PAIRS, "but there are 2"), (TAGGED, "packed")):
        with pytest.raises(tfseq.ConfigError, match=message):
            arranged(batch, inputs=names)


@pytest.mark.parametrize("has_mask", [False, True])
def test_fit_sees_the_mean_over_real_tokens(has_mask, tmp_path):
    ids = keras.Input([None], dtype="int32", name="target_inputs")
    logits = keras.layers.Dense(8)(keras.layers.Embedding(8, 4, mask_zero=has_mask)(ids))
    model = keras.Model({"target_inputs": ids}, logits)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", tfseq.MeanOverTokens(loss))
    model.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")

    batch = PAIRS | {"target_ids": [[5, 6, 2, 0], [7, 2, 0, 0]]}
    dataset = tfseq.for_keras(tf.data.Dataset.from_tensors(batch), inputs=model.input, start_id=1)
    x, y, _ = dataset.get_single_element()
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x)).numpy()
    expected = (losses[0, :3].sum() + 0.5 * losses[1, :2].sum()) / 5
    history = model.fit(dataset, shuffle=False, verbose=0).history
    assert history["loss"] == [pytest.approx(expected, rel=1e-5)]


def test_a_real_packed_template_weighs_the_answers_alone(small_model):
    text = {"tokenizer": {"type": "sentencepiece", "model": small_model}, "eos": True}
    text |= {"template": "{q} ba {a}", "train_on": "a", "max_length": 32}
    records = [{"q": "ko ko", "a": "mi"}, {"q": "du", "a": "mi"}]
    config = {"features": {"text": text}, "data": {"train": {"records": records}}}
    input_fn = tfseq.make_input_fn(config | {"batching": {"method": "packed"}}, epochs=1)
    ((x, y, weight),) = tfseq.for_keras(input_fn())
    assert x.keys() == {"text_inputs", "text_length", "text_segment_ids", "text_positions"}
    tokenizer = input_fn.encoders["text"].tokenizer
    answer = [*tokenizer.encode(["mi"]).to_list()[0], tokenizer.eos_id]
    assert y[weight > 0].numpy().tolist() == answer * 2
    assert x["text_inputs"][0, 0] == tokenizer.bos_id


def test_a_start_that_is_unknown_and_a_part_of_an_update_are_refused():
    with pytest.raises(tfseq.ConfigError, match="Pass start_id"):
        arranged(PAIRS, start_id=None)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Train with tfseq.fit"):
        arranged(PAIRS | {"ends_update": False})
    config = {
        "features": {"text": {"type": "ids"}},
        "data": {"train": {"records": [{"text": [1]}]}},
    }
    capped = tfseq.make_input_fn(
        config | {"batching": {"max_sentences": 2, "max_sentences_per_device": 1}}
    )
    with pytest.raises(tfseq.ConfigError, match="Train with tfseq.fit"):
        tfseq.for_keras(capped())
