"""`tfseq.fit` and `tfseq.evaluate`: a compiled Keras model under tfseq's trainer."""
