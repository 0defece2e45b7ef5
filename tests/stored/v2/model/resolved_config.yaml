features:
  text:
    tokenizer:
      type: whitespace
      vocabulary: vocabularies/text.vocabulary
    max_length: 12
  label:
    type: label
    names:
    - with
    - without
data:
  train:
    transforms:
    - type: tests.stored.v2.user_model:drop_short
      shortest: 5
    path:
    - ../texts.csv
  eval:
    path:
    - ../texts.csv
batching:
  method: sorted
  max_sentences: 8
  pool_size: 40
model:
  type: tests.stored.v2.user_model:Classifier
training:
  init_from: null
  updates: 7
  epochs: null
  max_minutes: null
  learning_rate: 0.01
  warmup_updates: 0
  schedule: constant
  cooldown: 0.0
  label_smoothing: 0.1
  adam_beta1: 0.9
  adam_beta2: 0.98
  adam_epsilon: 1.0e-08
  weight_decay: 0.0
  clip_norm: 1.0
  log_every: 50
  checkpoint_every: 500
  keep_checkpoints: 5
  eval_every: 3
  best_metric: null
  best_is: null
  min_improvement: 0.0
  patience: null
seed: 1
decoding:
  beam_size: 4
  length_penalty: 1.0
  max_length_ratio: 2.0
  bleu_tokenize: 13a
