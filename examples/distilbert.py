"""Fine-tunes KerasHub's DistilBERT on a CSV file with the columns text and category.

Usage: python examples/distilbert.py banking77-train.csv banking77.csv
It needs `pip install '.[hub]'` in tfseq's folder, and downloads the model.
"""

import sys

import keras
import keras_hub

import tfseq

MODEL = "hf://distilbert/distilbert-base-uncased"
EPOCHS, WARMUP = 2, 50


def config_for(train_path, eval_path):
    tokenizer = {"type": "huggingface", "model": MODEL}
    text = {"tokenizer": tokenizer, "bos": True, "eos": True}
    columns = {"text": "text", "label": "category"}
    return {
        "features": {
            "text": {**text, "max_length": 64, "overflow": "truncate"},
            "label": {"type": "label", "names": "auto"},
        },
        "data": {
            "train": {"path": train_path, "columns": columns},
            "eval": {"path": eval_path, "columns": columns},
        },
        "batching": {"max_sentences": 32},
    }


def main(train_path, eval_path, updates=None):
    config = tfseq.load_config(config_for(train_path, eval_path))
    updates = updates or EPOCHS * tfseq.make_input_fn(config).stats()["updates_per_epoch"]

    keras.utils.set_random_seed(1)
    classes = len(config.features["label"].names)
    model = keras_hub.models.TextClassifier.from_preset(
        MODEL, num_classes=classes, preprocessor=None
    )
    model.backbone.token_embedding.trainable = False  # A third of the weights.
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, max(updates - WARMUP, 1), warmup_target=2e-4, warmup_steps=WARMUP
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
    config = tfseq.load_config(config, {"training.updates": updates})
    return tfseq.fit(model, config).history["val_accuracy"][-1]


if __name__ == "__main__":
    keras.config.set_dtype_policy("mixed_bfloat16")
    print(f"Accuracy: {main(*sys.argv[1:3]):.1%}")
