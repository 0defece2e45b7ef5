"""Pretrained models' tokenizer.json, put together from the parts that the file names."""
