# Named entities in WNUT 2017, for examples/tagger.py. It needs the extra `hub`.
features:
  text:
    tokenizer: {type: huggingface, model: "hf://distilbert/distilbert-base-uncased"}
    bos: true
    eos: true
    max_length: 512
    overflow: truncate
  tags:
    type: tags
    of: text
    names: [O, B-corporation, I-corporation, B-creative-work, I-creative-work, B-group, I-group,
            B-location, I-location, B-person, I-person, B-product, I-product]
data:
  train: {path: ../data/wnut17/wnut17train.conll, columns: {text: 0, tags: 1}}
  eval: {path: ../data/wnut17/emerging.dev.conll, columns: {text: 0, tags: 1}}
batching: {method: sorted, max_tokens: 768}
model: {type: "examples.tagger:Tagger", encoder: "hf://distilbert/distilbert-base-uncased"}
training:
  epochs: 2
  learning_rate: 0.00015
  warmup_updates: 25
  schedule: constant
  cooldown: 0.9
  weight_decay: 0.01
  keep_checkpoints: 1
