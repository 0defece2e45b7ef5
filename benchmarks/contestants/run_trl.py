"""`datasets` with TRL's SFTTrainer, which prepares the data and is never asked to train."""

import json
import os
import pathlib
import sys
import tempfile
import time

import datasets
import transformers
import trl


def trainer_for(job, folder, **settings):
    # AutoTokenizer would rebuild SmolLM2's tokenizer as GPT-2's, without its split of digits.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(job["tokenizer"])
    if not tokenizer.eos_token:
        tokenizer.eos_token = job["eos"]
    if job.get("chat"):
        path = pathlib.Path(trl.__file__).parent / "chat_templates" / f"{job['chat']}.jinja"
        tokenizer.chat_template = path.read_text()
    size = transformers.GPT2Config(n_layer=1, n_embd=2, n_head=1, vocab_size=len(tokenizer))
    return trl.SFTTrainer(
        transformers.GPT2LMHeadModel(size),
        trl.SFTConfig(folder, use_cpu=True, bf16=False, report_to="none", **settings),
        train_dataset=datasets.Dataset.from_json(job["path"], cache_dir=folder),
        processing_class=tokenizer,
    )


def rows(job, folder):
    """Each example's ids and mask and, for chats, the ids of a prompt for the last turn."""
    is_chat = bool(job.get("chat"))
    trainer = trainer_for(job, folder, max_length=None, assistant_only_loss=is_chat)
    found = []
    for row in trainer.train_dataset:
        found.append({"ids": row["input_ids"], "mask": [each != -100 for each in row["labels"]]})
        if is_chat:
            found[-1]["prompt"] = trainer.processing_class.apply_chat_template(
                row["messages"][:-1], add_generation_prompt=True, return_dict=False
            )
    return found


def epoch(job, folder):
    began = time.time()
    trainer = trainer_for(
        job,
        folder,
        packing=True,
        max_length=job["length"],
        per_device_train_batch_size=job["rows"],
        dataset_num_proc=job["processes"],
    )
    batches = trained = 0
    for batch in trainer.get_train_dataloader():
        batches += 1
        trained += int((batch["labels"] != -100).sum())
    return {"seconds": time.time() - began, "batches": batches, "trained": trained}


if __name__ == "__main__":
    datasets.disable_progress_bars()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for number, job in enumerate(json.loads(sys.argv[1])):
            work = {"rows": rows, "epoch": epoch}[job["work"]]
            results.append(work(job, os.path.join(scratch, str(number))))
    print(json.dumps(results))
