# The small Transformer of Wu et al. 2021, "Good for Misconceived Reasons": English to German
# on lowercased, tokenized Multi30k. docs/benchmarks.md has the commands, and what differs.
task: translation
seed: 1
features:
  source:
    tokenizer: &joint {type: sentencepiece, model: ../data/multi30k-bpe.model}
    max_length: 100
  target: {tokenizer: *joint, max_length: 100, eos: true}
data:
  train:
    files:
      source: ../data/multi30k/lowercased/train.en.gz
      target: ../data/multi30k/lowercased/train.de.gz
  eval:
    files:
      source: ../data/multi30k/lowercased/val.en.gz
      target: ../data/multi30k/lowercased/val.de.gz
  infer:
    files: {source: ../data/multi30k/lowercased/test_2016_flickr.en.gz}
batching:
  method: sorted
  max_tokens: 8192
  max_tokens_per_device: 2048
model: {layers: 4, width: 128, feed_forward: 256, heads: 4, dropout: 0.3}
training:
  updates: 8000
  max_minutes: 99
  learning_rate: 0.005
  warmup_updates: 2000
  # Not in the paper, which trains until the validation loss stops falling.
  cooldown: 0.3
  checkpoint_every: 50
  keep_checkpoints: 10
  eval_every: 500
decoding: {beam_size: 5, bleu_tokenize: none}
