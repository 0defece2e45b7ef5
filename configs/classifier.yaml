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
