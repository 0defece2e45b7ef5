# SQuAD 1.1 or 2.0 with a BERT vocabulary, a row for each window. See docs/tasks.md.
task: qa
features:
  question:
    tokenizer: &bert {type: wordpiece, vocabulary: ../data/squad/vocab.txt, lowercase: true}
    max_length: 64
  context: {tokenizer: *bert}
data:
  train: {path: ../data/squad/train.json}
  eval: {path: ../data/squad/dev.json}
windows: {length: 384, overlap: 128, layout: flat}
batching: {max_tokens: 12288, max_tokens_per_device: 4096}
# For SQuAD 1.1, where every question has an answer, set the threshold to null.
answers: {max_length: 30, no_answer_threshold: 0.0}
model: {layers: 3, width: 128, feed_forward: 512, heads: 4}
training: {updates: 10000, warmup_updates: 500, label_smoothing: 0.0}
