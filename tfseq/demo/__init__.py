"""The synthetic corpus and the config that `tfseq demo` starts from."""
