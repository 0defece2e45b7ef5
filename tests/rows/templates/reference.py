"""What a filled-in template must give, worked out with `tokenizers` on the whole string."""

import numpy as np

import tfseq
from tests import support


def expected(tokenizer, parts):
    """Ids, type ids and loss mask. A field's part is its text and whether it is trained."""
    text, owners, field = "", [], -1
    for part in parts:
        value, is_trained = (part, False) if isinstance(part, str) else part
        field += not isinstance(part, str)
        text += value
        owners += [(max(field, 0), is_trained)] * len(value)
    found = tokenizer.encode(text, add_special_tokens=False)
    specials = {id_ for id_, each in tokenizer.get_added_tokens_decoder().items() if each.special}
    own = [owners[max(end, start + 1) - 1] for start, end in found.offsets]
    follows = [False, *(is_trained for _, is_trained in own)]
    mask = [own[at][1] or (id_ in specials and follows[at]) for at, id_ in enumerate(found.ids)]
    return found.ids, [number for number, _ in own], mask


def rows_of(batches, *keys, feature="input"):
    """By index, the real values of these keys, packed or not."""
    rows = {}
    for batch in batches:
        for row, indices in enumerate(batch["index"]):
            for place, index in enumerate(np.atleast_1d(indices)):
                if f"{feature}_segment_ids" in batch:
                    own = batch[f"{feature}_segment_ids"][row] == place + 1
                else:
                    own = slice(batch[f"{feature}_length"][row])
                if index >= 0:
                    rows[int(index)] = tuple(batch[key][row][own].tolist() for key in keys)
    return dict(sorted(rows.items()))


def sampled(config, mode, *keys):
    """The same from the sample that opening a split makes, which spares tracing a dataset."""
    input_fn = tfseq.make_input_fn(config, mode)
    fields, split = support.rows_of(input_fn), input_fn.split
    rows = zip(*(fields[key].to_list() for key in keys), strict=True)
    return dict(zip(fields["index"].numpy().tolist(), rows, strict=True)), split.sample_counts
