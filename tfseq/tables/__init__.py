"""A pool's columns with their schema, and the protocol of the stages that work on them."""
