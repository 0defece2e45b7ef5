# SQuAD with up to 20 concept ids for each token, and all windows of a question in one row:
# input_ids is [questions, windows, 384] and concept_ids is [questions, windows, 384, 20].
# With `layout: flat`, each window is a row instead. See docs/tasks.md.
task: qa
features:
  question:
    tokenizer: &bert {type: wordpiece, vocabulary: ../data/squad/vocab.txt, lowercase: true}
    max_length: 64
  context: {tokenizer: *bert}
  concept: {type: ids, rank: 2, max_per_token: 20}
data:
  # A line of a side file, with the question given per token and the context on character spans:
  # {"id": "q1", "concept": {"question": [[], [4, 8]], "context": [{"start": 0, "end": 5, "value": [15]}]}}
  train: {path: ../data/squad/train.json, side_file: ../data/squad/train.concepts.jsonl}
  eval: {path: ../data/squad/dev.json, side_file: ../data/squad/dev.concepts.jsonl}
windows: {length: 384, overlap: 128, layout: stacked, pad_to_length: true}
batching: {max_tokens: 12288}
