"""The rules of the OpenNMT Tokenizer."""
