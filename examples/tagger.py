"""Fine-tunes a pretrained KerasHub encoder to find named entities. From the root of the checkout:

tfseq train --config configs/tagger.yaml --model_dir runs/tagger
"""

import keras
import keras_hub
import tensorflow as tf

import tfseq


class Tagger(tfseq.Task):
    defaults = {"encoder": "hf://distilbert/distilbert-base-uncased", "trained_layers": 4}

    def build_model(self):
        encoder = keras_hub.models.Backbone.from_preset(self.options["encoder"])
        # The embeddings and the lower layers stay frozen, which spares their gradients.
        for layer in encoder.layers:
            layer.trainable = layer in encoder.transformer_layers[-self.options["trained_layers"] :]
        states = encoder(encoder.input)
        states = states["sequence_output"] if isinstance(states, dict) else states
        head = keras.layers.Dense(len(self.config.features["tags"].names), dtype="float32")
        return keras.Model(encoder.input, head(keras.layers.Dropout(0.1)(states)))

    def logits(self, batch, training=False):
        ids = batch["text_ids"]
        mask = tf.sequence_mask(batch["text_length"], tf.shape(ids)[1], tf.int32)
        inputs = {"token_ids": ids, "padding_mask": mask, "segment_ids": tf.zeros_like(ids)}
        return self.model({key: inputs[key] for key in self.model.input}, training=training)

    def loss(self, batch, training):
        logits, mask = self.logits(batch, training), batch["tags_loss_mask"]
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["tags"], logits)
        return tf.reduce_sum(losses * mask * batch["weight"][:, None]), tf.reduce_sum(mask)

    def outputs(self, batch):
        """The number of each word of a row, and the tag of its first piece there."""
        words = batch["text_word_ids"]
        is_first = words > tf.pad(words, [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
        tags = tf.gather(self.config.features["tags"].names, tf.argmax(self.logits(batch), 2))
        found = {"words": words, "tags": tags}
        return {name: tf.ragged.boolean_mask(each, is_first) for name, each in found.items()}

    def predict(self, input_fn):
        """A tag for each word. One may go on in a long text's next row, or have no piece."""
        outside = self.config.features["tags"].names[0]
        for found, text in zip(super().predict(input_fn), input_fn.values("text"), strict=True):
            pairs = zip(*(tf.nest.flatten(found[name]) for name in ("words", "tags")), strict=True)
            first_tags = dict(reversed(list(pairs)))
            yield {"tags": [first_tags.get(word, outside) for word in range(len(text))]}

    def evaluate(self, input_fn):
        """The F1 of whole entities, each of which needs the right start, end and kind."""
        names = self.config.features["tags"].names
        right = total = 0
        for found, classes in zip(self.predict(input_fn), input_fn.values("tags"), strict=True):
            ours, theirs = entities(found["tags"]), entities([names[each] for each in classes])
            right, total = right + len(ours & theirs), total + len(ours) + len(theirs)
        return {"f1": 200 * right / max(total, 1)}


def entities(tags):
    """Each as (start, end, kind). An I- tag that continues nothing begins one."""
    found = []
    for place, tag in enumerate(tags):
        prefix, _, kind = tag.partition("-")
        if prefix == "I" and found and found[-1][1:] == (place, kind):
            found[-1] = (found[-1][0], place + 1, kind)
        elif kind:
            found.append((place, place + 1, kind))
    return set(found)
