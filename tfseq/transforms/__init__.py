"""Steps that change or drop examples inside the graph: the protocol, and the built-in ones."""
