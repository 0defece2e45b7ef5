"""tfseq's side of the comparison with TRL: a raw file to one epoch of packed, masked batches."""

import json
import sys
import tempfile
import time

from tfseq import make_input_fn


def epoch(job, folder):
    began = time.time()
    text = {
        "tokenizer": {"type": "huggingface", "model": job["tokenizer"], "eos_token": job["eos"]},
        "template": "{prompt}{completion}",
        "train_on": "completion",
        "eos": True,
        "max_length": job["length"],
    }
    config = {
        "cache_dir": folder,
        "features": {"text": text},
        "data": {"train": {"path": job["path"]}},
        "batching": {"method": "packed", "max_tokens": job["rows"] * job["length"]},
    }
    batches = trained = 0
    for batch in make_input_fn(config, epochs=1)().as_numpy_iterator():
        batches += 1
        trained += int(batch["text_loss_mask"].sum())
    return {"seconds": time.time() - began, "batches": batches, "trained": trained}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps([epoch(job, scratch) for job in json.loads(sys.argv[1])]))
