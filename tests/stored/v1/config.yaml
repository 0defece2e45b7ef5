task: translation
features:
  source: {tokenizer: {type: whitespace, vocabulary: vocabulary.txt}, max_length: 8}
  target: {tokenizer: {type: whitespace, vocabulary: vocabulary.txt}, max_length: 8, eos: true}
data:
  train: {files: {source: corpus.txt, target: corpus.txt}}
batching: {max_tokens: 48, pool_size: 300}
model: {layers: 1, width: 4, feed_forward: 4, heads: 2}
training: {updates: 2}
