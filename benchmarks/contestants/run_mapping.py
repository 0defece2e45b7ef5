"""`tokenizers` 1.x on the texts of a JSON Lines file: alone or, with `map`, in `datasets`.

Alone, its clock runs only while it encodes, on all cores.
"""

import json
import os
import sys
import time

import datasets
import measure
import numpy as np
import tokenizers

TEXTS_AT_ONCE = 1000

job = measure.Job(**json.loads(sys.argv[1]))
tokenizer = tokenizers.Tokenizer.from_file(job.options["model"]).compile()


def encode(texts):
    return tokenizer.encode_batch(texts, add_special_tokens=False)


def mapped():
    def tokenize(batch):
        return {"ids": [np.from_dlpack(each.ids_dlpack) for each in encode(batch["text"])]}

    cache = os.path.join(job.folder, job.store)
    texts = datasets.load_dataset("json", data_files=job.source, cache_dir=cache, split="train")
    texts.map(tokenize, batched=True, remove_columns="text", num_proc=job.options["processes"])


if "processes" in job.options:
    measure.run_once(mapped)
else:
    with open(job.source, encoding="utf-8") as file:
        texts = [json.loads(line)["text"] for line in file]
    began, parts = time.time(), range(0, len(texts), TEXTS_AT_ONCE)
    tokens = sum(len(each) for at in parts for each in encode(texts[at : at + TEXTS_AT_ONCE]))
    print(json.dumps({"seconds": time.time() - began, "tokens": tokens}))
