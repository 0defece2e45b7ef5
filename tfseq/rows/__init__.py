"""The stages that tokenize a table's examples and make rows of them."""
