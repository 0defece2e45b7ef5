task: translation
features:
  source:
    tokenizer:
      type: whitespace
      vocabulary: vocabularies/source.vocabulary
    max_length: 8
  target:
    tokenizer:
      type: whitespace
      vocabulary: vocabularies/source.vocabulary
    eos: true
    max_length: 8
data:
  train:
    corpora:
    - files:
        source:
        - ../corpus.txt
        target:
        - ../corpus.txt
batching:
  max_tokens: 48
  pool_size: 300
model:
  layers: 1
  width: 4
  feed_forward: 4
  heads: 2
  dropout: 0.1
training:
  updates: 30
  max_minutes: null
  learning_rate: 0.001
  warmup_updates: 1000
  schedule: inverse_sqrt
  cooldown: 0.0
  label_smoothing: 0.1
  weight_decay: 0.0
  clip_norm: 1.0
  log_every: 50
  checkpoint_every: 500
  keep_checkpoints: 5
  eval_every: null
seed: 1
decoding:
  beam_size: 4
  length_penalty: 1.0
  max_length_ratio: 2.0
  bleu_tokenize: 13a
