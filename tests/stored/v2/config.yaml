features:
  text: {tokenizer: {type: whitespace, vocabulary: words.txt}, max_length: 12}
  label: {type: label, names: auto}
data:
  train:
    path: texts.csv
    transforms: [{type: "tests.stored.v2.user_model:drop_short", shortest: 5}]
  eval: {path: texts.csv}
batching: {method: sorted, max_sentences: 8, pool_size: 40}
model: {type: "tests.stored.v2.user_model:Classifier"}
training: {updates: 7, learning_rate: 0.01, warmup_updates: 0, schedule: constant, eval_every: 3}
