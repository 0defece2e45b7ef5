"""The files of a demo folder, before any training."""

import itertools

from tfseq.cli.demo.grammar import Pair, sentences

_LINES = {"test": 200, "dev": 200, "train": 20_000}
_BLANK_EVERY = 97
_CONFIG = """\
# Written by `tfseq demo`. To train on your own text, point `data` at it, run
# `tfseq vocab --overwrite`, enlarge the model, and train in a new --model_dir.
task: translation
seed: 1
features:
  source: {tokenizer: {type: sentencepiece, model: sp.model}, max_length: 128}
  target: {tokenizer: {type: sentencepiece, model: sp.model}, max_length: 128, eos: true}
data:
  train: {files: {source: train.de, target: train.en}}
  eval: {files: {source: dev.de, target: dev.en}}
  infer: {files: {source: test.de}}
batching:
  method: buckets
  max_tokens: 512
model: {layers: 2, width: 64, feed_forward: 128, heads: 4, dropout: 0.0}
training:
  updates: UPDATES
  learning_rate: 0.005
  warmup_updates: 100
  schedule: constant
  cooldown: 0.5
  log_every: 100
decoding: {beam_size: 4}
"""


def files(updates: int) -> dict[str, str]:
    """Contents by file name. No sentence is in two splits, and each has some blank lines."""
    contents, pairs = {"config.yaml": _CONFIG.replace("UPDATES", str(updates))}, sentences(seed=1)
    for split, count in _LINES.items():
        lines = list(itertools.islice(pairs, count))
        for place in range(_BLANK_EVERY, count, _BLANK_EVERY):
            lines[place] = Pair("", "")
        contents[f"{split}.de"] = "".join(f"{pair.german}\n" for pair in lines)
        contents[f"{split}.en"] = "".join(f"{pair.english}\n" for pair in lines)
    return contents
