"""Subword sampling that a seed repeats: unigram sampling and BPE dropout.

A sampler takes a text's usual ids, spells them out as the ids of single characters, and joins
those anew. So it needs no normalizer, and cannot change the text.
"""
