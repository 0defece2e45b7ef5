"""SentencePiece models: unigram and BPE."""
