"""Tunes a pretrained GPT-2 on questions and answers, with the loss on the answers alone.

Usage: python examples/fine_tune_gpt2.py gsm8k.jsonl
It needs `pip install '.[hub]'` in tfseq's folder, and holds the last 100 records out.
"""

import json
import sys

import keras
import keras_hub

import tfseq

MODEL = "hf://distilbert/distilgpt2"


def make_config(path, held_out, updates):
    with open(path, encoding="utf-8") as file:
        records = [json.loads(line) for line in file]
    text = {
        "tokenizer": {"type": "huggingface", "model": MODEL},
        "template": "Question: {question}\nAnswer: {answer}",
        "train_on": "answer",
        "eos": True,
        "max_length": 512,
    }
    return {
        "features": {"text": text},
        "data": {
            "train": {"records": records[:-held_out]},
            "eval": {"records": records[-held_out:]},
        },
        # Not packed: KerasHub's models take no segments, so examples would attend to each other.
        "batching": {"method": "sorted", "max_tokens": 1024},
        "training": {"updates": updates},
    }


def main(path, updates=40, held_out=100):
    """Returns the held-out loss for each answer token, before and after."""
    config = tfseq.load_config(make_config(path, held_out, updates))
    model = keras_hub.models.CausalLM.from_preset(MODEL, preprocessor=None)
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(2e-4, updates)))
    before = tfseq.evaluate(model, config)["loss"]
    return before, tfseq.fit(model, config).history["val_loss"][-1]


if __name__ == "__main__":
    print("Held-out loss: {:.3f} before, and {:.3f} after".format(*main(sys.argv[1])))
