"""The settings of the reference models, their training and their decoding."""

from tfseq.config.section import Count, Section


class Model(Section):
    layers: Count = 3


class Training(Section):
    updates: Count = 10_000


class Decoding(Section):
    beam_size: Count = 4
