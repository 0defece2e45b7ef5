"""From examples to rows: what each task makes of its tokenized texts."""
