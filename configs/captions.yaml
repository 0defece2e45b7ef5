# A small German-English model of Multi30k, to fine-tune on news. See docs/benchmarks.md.
task: translation
features:
  source:
    tokenizer: &joint {type: sentencepiece, model: ../data/captions-and-news.model}
    max_length: 100
  target: {tokenizer: *joint, max_length: 100, eos: true}
data:
  train:
    files: {source: ../data/multi30k/train.de.gz, target: ../data/multi30k/train.en.gz}
batching: {method: sorted, max_tokens: 2048}
model: {layers: 2, width: 128, feed_forward: 256, heads: 4, dropout: 0.1}
training: {updates: 1500, learning_rate: 0.003, warmup_updates: 200, schedule: constant, cooldown: 0.5}
