"""A feature with a `template`: its ids, its type ids and its loss mask."""

from collections.abc import Mapping

import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.rows import keys
from tfseq.rows.base import Outcomes, RowJob
from tfseq.rows.encoders import SequenceEncoder
from tfseq.rows.plain import Finished, PlainSequence, TokenColumns
from tfseq.rows.templates.filling import ChatFilling, TextFilling
from tfseq.rows.templates.parts import ORIGINS, Origin, RunTokenizer
from tfseq.rows.templates.specials import SpecialTokens
from tfseq.rows.templates.truncation import kept_tokens
from tfseq.support.ragged import Examples, masked, previous_in_row, row_counts, where
from tfseq.tokenizers.whitespace import LookupTokenizer
from tfseq.tokenizers.wordpiece import WordPieceTokenizer
from tfseq.tokenizers.words import replace_rows


class FilledTemplate(PlainSequence):
    def __init__(self, name: str, job: RowJob) -> None:
        super().__init__(name, job)
        feature, tokenizer = self.feature, self.encoder.tokenizer
        template = feature.parsed_template
        assert tokenizer and template, "the config allows a template only on a text"
        specials = SpecialTokens(tokenizer, feature.not_special)
        kind = ChatFilling if template.is_chat else TextFilling
        self._filling = filling = kind(name, template, job, specials)
        texts = (part.text for run in filling.runs for part in run)
        specials.refuse_misspelt(texts, f"features.{name}.template")
        if filling.is_prompt:
            unended = feature.model_copy(update={"eos": False})
            self.encoder = SequenceEncoder(unended, tokenizer, self.encoder.limit)

        splits_at_spaces = isinstance(tokenizer, LookupTokenizer | WordPieceTokenizer)
        if isinstance(tokenizer, LookupTokenizer) and not filling.parts_stand_apart:
            raise ConfigError(
                f"features.{name}.template has a field that touches other text, but its tokenizer "
                "gives no offsets to tell their tokens apart. Put a space on each side of a field."
            )
        by_part = splits_at_spaces and filling.parts_stand_apart
        self._tokenize = RunTokenizer(filling.runs, tokenizer, by_part)
        fields = max(sum(part.origin >= Origin.FIELD for part in run) for run in filling.runs)
        # What EOS has at the least, for the case that the last field is empty.
        self._last_type = 0 if self.is_split else max(fields - 1, 0)

        self._codes, self._trained = f"{name}:parts", f"{name}:trained"
        self.token_columns = (self._codes,)
        own = [keys.type_ids(name), *([keys.loss_mask(name)] if feature.train_on else [])]
        self.paddings |= dict.fromkeys(own, self.padding.of_zeros())
        self._check_room()

    def tokenize(self, examples: Examples) -> Examples:
        ids, codes = self._tokenize(*self._filling(examples))
        return {self.name: ids, self._codes: codes}

    def text(self, examples: Examples) -> tf.Tensor:
        return self._filling.text(examples)

    def truncate(self, tokens: TokenColumns) -> TokenColumns:
        if (room := self.encoder.room) is None:
            return tokens
        is_long = tokens[self.name].row_lengths() > room
        long = {key: tf.gather(each, where(is_long)) for key, each in tokens.items()}
        kept = kept_tokens(long[self._codes], room, keeps_end=self._filling.is_prompt)
        return {key: replace_rows(tokens[key], is_long, masked(long[key], kept)) for key in tokens}

    def fit(self, tokens: TokenColumns) -> TokenColumns:
        tokens = super().fit(tokens)
        if not self.feature.train_on:
            return tokens
        origin = tokens[self._codes] % ORIGINS
        is_trained = origin.values == int(Origin.TRAINED_FIELD)
        follows = previous_in_row(origin.with_values(is_trained))
        closes = follows & (origin.values == int(Origin.SPECIAL))
        return tokens | {self._trained: origin.with_values(is_trained | closes)}

    def judge(self, tokens: TokenColumns, examples: Examples) -> Outcomes:
        outcomes, codes = super().judge(tokens, examples), examples[self._codes]
        own = _own_tokens(codes)
        outcomes.dropped["empty"] = own == tf.cast(codes.row_lengths(), tf.int32)
        if self.feature.overflow == "truncate" and self.encoder.room:
            outcomes.dropped["too_long"] = own > self.encoder.room
        if self.feature.train_on:
            trained = tokens[self._trained]
            outcomes.dropped["nothing_to_train_on"] = row_counts(trained, trained.values) == 0
        return outcomes

    def finish(self, tokens: Mapping[str, tf.RaggedTensor]) -> Finished:
        codes = tokens[self._codes]
        types = codes.values // ORIGINS
        trained = tokens[self._trained].values if self.feature.train_on else None
        if self.feature.eos and not self._filling.is_prompt:
            ends = codes.row_limits() - 1
            last = tf.where(
                codes.row_lengths() > 1, tf.gather(codes.values, tf.maximum(ends - 1, 0)), 0
            )
            type_of_end = tf.maximum(last // ORIGINS, self._last_type)
            types = tf.tensor_scatter_nd_update(types, ends[:, None], type_of_end)
            if trained is not None:
                follows = last % ORIGINS == int(Origin.TRAINED_FIELD)
                trained = tf.tensor_scatter_nd_update(trained, ends[:, None], follows)
        finished = super().finish(tokens)
        finished.fields[keys.type_ids(self.name)] = codes.with_values(types)
        if trained is not None:
            finished.fields[keys.loss_mask(self.name)] = codes.with_values(
                tf.cast(trained, tf.float32)
            )
            finished.totals[keys.update_loss_tokens(self.name)] = row_counts(codes, trained)
        return finished

    def _check_room(self) -> None:
        """It also finds a tokenizer that gives no offsets."""
        with tf.init_scope():
            _, codes = self._tokenize(*self._filling.shortest())
            needed = int(tf.reduce_max(_own_tokens(codes))) + self.encoder.marks
        if self.encoder.limit and needed >= self.encoder.limit and not self.is_split:
            raise ConfigError(
                f"features.{self.name} may hold {self.encoder.limit} ids, but its template takes "
                f"{needed}, and leaves no room for a field. Raise max_length, pad_to or max_tokens."
            )


def _own_tokens(codes: tf.RaggedTensor) -> tf.Tensor:
    """How many tokens of each row are the template's."""
    return row_counts(codes, codes.values % ORIGINS < int(Origin.FIELD))
