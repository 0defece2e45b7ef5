"""Prints the version of `tokenizers`, and its CPU seconds for the lines on standard input.

usage: python run_tokenizers.py TOKENIZER_JSON < LINES_AS_JSON

It is a process of its own, so that several versions can take part. Each uses its fastest call.
"""

import json
import os
import sys
import time

os.environ |= {"RAYON_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

import tokenizers  # noqa: E402

LINES_AT_ONCE = 1000

tokenizer, lines = tokenizers.Tokenizer.from_file(sys.argv[1]), json.load(sys.stdin)
if hasattr(tokenizer, "compile"):
    encode = tokenizer.compile().encode_batch
else:
    encode = tokenizer.encode_batch_fast
start = time.process_time()
for first in range(0, len(lines), LINES_AT_ONCE):
    encode(lines[first : first + LINES_AT_ONCE], add_special_tokens=False)
print(tokenizers.__version__, time.process_time() - start)
