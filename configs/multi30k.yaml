# German to English image captions, in 20 minutes on two CPU cores. See docs/benchmarks.md.
task: translation
seed: 1
features:
  source:
    tokenizer: &joint {type: sentencepiece, model: ../data/multi30k-unigram.model}
    max_length: 100
  target: {tokenizer: *joint, max_length: 100, eos: true}
data:
  train:
    files: {source: ../data/multi30k/train.de.gz, target: ../data/multi30k/train.en.gz}
  eval:
    files: {source: ../data/multi30k/val.de.gz, target: ../data/multi30k/val.en.gz}
  infer:
    files: {source: ../data/multi30k/test_2016_flickr.de.gz}
batching:
  method: sorted
  max_tokens: 2048
model: {layers: 3, width: 128, feed_forward: 512, heads: 4, dropout: 0.15}
training:
  updates: 3000
  max_minutes: 19
  learning_rate: 0.003
  warmup_updates: 200
  schedule: constant
  cooldown: 0.7
  weight_decay: 0.05
  checkpoint_every: 250
decoding: {beam_size: 4}
