"""Trains a bigram language model in plain JAX, with each batch sharded over all devices.

Usage: python examples/jax_loop.py text.txt sp.model run
It goes on from the checkpoint in the folder `run`, if there is one.
"""

import json
import pathlib
import sys

import jax
import jax.numpy as jnp
import numpy as np

import tfseq

LENGTH, ROWS_ON_DEVICE, RATE = 64, 4, 20.0


def loss_of(table, batch):
    """Each token predicts the next one of its own text."""
    ids, segments = batch["text_ids"], batch["text_segment_ids"]
    counts = (segments[:, 1:] == segments[:, :-1]) & (segments[:, 1:] > 0)
    chances = jax.nn.log_softmax(table)[ids[:, :-1], ids[:, 1:]]
    return -jnp.sum(chances * counts) / jnp.sum(counts)


@jax.jit
def update(table, batch):
    loss, gradient = jax.value_and_grad(loss_of)(table, batch)
    return table - RATE * gradient, loss


def main(text, model, folder, updates=100):
    """Returns the loss of each update."""
    feature = {"tokenizer": {"type": "sentencepiece", "model": model}, "bos": True, "eos": True}
    input_fn = tfseq.make_input_fn(
        {
            "features": {"text": {**feature, "max_length": LENGTH, "overflow": "split"}},
            "data": {"train": {"files": {"text": text}}},
            # Packed batches all have one shape, so JAX compiles once.
            "batching": {
                "method": "packed",
                "max_tokens": LENGTH * ROWS_ON_DEVICE * jax.device_count(),
            },
        }
    )
    batches, size = input_fn.numpy(), input_fn.encoders["text"].tokenizer.vocab_size
    table, checkpoint = np.zeros((size, size), np.float32), pathlib.Path(folder, "checkpoint.npz")
    if checkpoint.exists():
        saved = np.load(checkpoint)
        table = saved["table"]
        batches.set_state(json.loads(saved["data"].item()))

    mesh = jax.sharding.Mesh(jax.devices(), "rows")
    by_rows, whole = (jax.NamedSharding(mesh, jax.P(*axes)) for axes in (["rows"], []))
    table, losses = jax.device_put(table, whole), []
    for _ in range(updates):
        batch = next(batches)
        shardings = {key: by_rows if each.ndim else whole for key, each in batch.items()}
        table, loss = update(table, jax.device_put(batch, shardings))
        losses.append(float(loss))
    checkpoint.parent.mkdir(exist_ok=True)
    np.savez(checkpoint, table=table, data=json.dumps(batches.get_state()))
    return losses


if __name__ == "__main__":
    first, *_, last = main(*sys.argv[1:4])
    print(f"The loss went from {first:.3f} to {last:.3f}.")
