"""tfseq's side of the comparison with TRL: a raw file to one epoch of packed, masked batches."""

import json
import resource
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
    corpus = {"path": job["path"]}
    if job.get("chat"):
        text |= {"template": "model", "train_on": "assistant", "eos": False}
        corpus["columns"] = {"text": "messages"}
    config = {
        "cache_dir": folder,
        "features": {"text": text},
        "data": {"train": corpus},
        "batching": {"method": "packed", "max_tokens": job["rows"] * job["length"]},
    }
    batches = trained = 0
    for batch in make_input_fn(config, epochs=1)().as_numpy_iterator():
        batches += 1
        trained += int(batch["text_loss_mask"].sum())
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"seconds": time.time() - began, "batches": batches, "trained": trained, "mb": peak_mb}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps([epoch(job, scratch) for job in json.loads(sys.argv[1])]))
