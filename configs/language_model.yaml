# A document on each line of JSON Lines shards, packed, for examples/language_model.py.
features:
  text:
    tokenizer: {type: sentencepiece, model: ../data/documents/sp.model}
    eos: true
    max_length: 256
    # A longer document becomes several examples.
    overflow: split
data:
  train: {path: ../data/documents/train-*.jsonl}
  eval: {path: ../data/documents/dev.jsonl}
batching: {method: packed, max_tokens: 2048, max_tokens_per_device: 1024}
model: {type: "examples.language_model:LanguageModel", width: 32}
training: {updates: 1000, learning_rate: 0.01, warmup_updates: 10}
