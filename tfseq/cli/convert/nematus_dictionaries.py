"""Nematus's JSON dictionaries, as lists of tokens."""

from tfseq.cli.convert.conversion import Conversion
from tfseq.cli.convert.settings import read_settings
from tfseq.errors import ConfigError
from tfseq.support.files import is_there

# Nematus's own entries, in new and old dictionaries. Our unknown id comes after the last.
_SPECIALS = {"<EOS>": "</s>", "eos": "</s>", "<GO>": "<s>", "<UNK>": "<blank>", "UNK": "<blank>"}


def vocabulary(conversion: Conversion, side: str, path: str | None, limit: int | None) -> str:
    if not (path and path.lower().endswith(".json") and is_there(conversion.find(path))):
        problem = f"{path} is not a JSON file that exists" if path else "No dictionary was given"
        conversion.notes.append(f"{problem}. Build {side}.vocab with `tfseq vocab`.")
        return f"{side}.vocab"
    ids = read_settings(conversion.find(path))
    token_of = {id_: token for token, id_ in ids.items() if type(id_) is int}
    if sorted(token_of) != list(range(len(ids))) or _SPECIALS.get(token_of.get(0, "")) != "</s>":
        raise ConfigError(f"{path} must give each token an id of its own, from EOS at 0 upward.")
    own = 3 if token_of.get(1) == "<GO>" else 2
    lines = []
    for id_ in range(min(len(ids), limit) if limit and limit > 0 else len(ids)):
        token = token_of[id_]
        if id_ < own:
            token = _SPECIALS.get(token, token)
        elif token in _SPECIALS.values() or token.split() != [token] or not _is_text(token):
            token = f"<unused{id_}>"  # It cannot be a line of our list, but must keep its id.
        lines.append(f"{token}\n")
    conversion.notes.append(
        "The dictionaries became lists of tokens beside this config. Words and EOS keep their "
        "ids; padding takes UNK's, and UNK comes after the last. To read and score whole words, "
        "convert with --bpe_codes, or set the target tokenizer's `undo`, such as '@@'."
    )
    return conversion.add_file(f"{side}.vocab", "".join(lines))


def _is_text(token: str) -> bool:
    return not any("\ud800" <= each <= "\udfff" for each in token)
