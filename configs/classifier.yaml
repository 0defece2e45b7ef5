# Labelled sentences in CSV files with a header, for examples/classifier.py.
features:
  text:
    tokenizer: {type: sentencepiece, model: ../data/reviews/sp.model}
    max_length: 128
    overflow: truncate
  label: {type: label, names: [negative, positive]}
data:
  train: {path: ../data/reviews/train.csv, columns: {text: sentence, label: sentiment}}
  eval: {path: ../data/reviews/dev.csv, columns: {text: sentence, label: sentiment}}
batching: {max_sentences: 32}
model: {type: "examples.classifier:Classifier", width: 64}
training:
  epochs: 10
  learning_rate: 0.01
  warmup_updates: 0
  schedule: constant
  eval_every: 100
  best_metric: accuracy
  patience: 3
