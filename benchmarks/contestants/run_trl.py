"""`datasets` with TRL's SFTTrainer, which prepares the data and is never asked to train."""

import datetime
import json
import os
import pathlib
import re
import resource
import sys
import tempfile
import time

import datasets
import transformers
import trl


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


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
        assistant_only_loss=bool(job.get("chat")),
        max_length=job["length"],
        per_device_train_batch_size=job["rows"],
        dataset_num_proc=job["processes"],
    )
    batches = trained = 0
    for batch in trainer.get_train_dataloader():
        batches += 1
        trained += int((batch["labels"] != -100).sum())
    return {"seconds": time.time() - began, "batches": batches, "trained": trained, "mb": peak_mb()}


def served(job, folder):
    """For each chat, what `transformers` makes of it, and TRL's mask; or None if it fails."""
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(job["tokenizer"])
    today = datetime.datetime.fromisoformat(job["today"])
    template, marked = (
        re.sub(
            r'strftime_now\((".*?")\)',
            lambda call: today.strftime(call[1]),
            pathlib.Path(job[key]).read_text(),
        )
        for key in ("template", "marked")
    )

    def applied(chat, count, source=template, **options):
        given = {"tools": chat["tools"], "chat_template": source}
        return tokenizer.apply_chat_template(chat["messages"][:count], **given, **options)

    def of(chat):
        places = [at for at, each in enumerate(chat["messages"]) if each["role"] == "assistant"]
        with_marks = applied(chat, None, marked, return_assistant_tokens_mask=True)
        return {
            "prompts": [
                applied(chat, at, add_generation_prompt=True, tokenize=False) for at in places
            ],
            "texts": [applied(chat, at + 1, tokenize=False) for at in places],
            "ids": [applied(chat, at + 1, return_dict=False) for at in places],
            "trl": [with_marks["input_ids"], with_marks["assistant_masks"]],
        }

    found = []
    for chat in map(json.loads, pathlib.Path(job["path"]).read_text().split("\n")[:-1]):
        try:
            found.append(of(chat))
        except Exception:
            found.append(None)
    return found


if __name__ == "__main__":
    datasets.disable_progress_bars()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for number, job in enumerate(json.loads(sys.argv[1])):
            work = {"rows": rows, "epoch": epoch, "served": served}[job["work"]]
            results.append(work(job, os.path.join(scratch, str(number))))
    print(json.dumps(results))
