"""BPE by a file of codes, as subword-nmt, fastBPE and the OpenNMT Tokenizer apply it."""
