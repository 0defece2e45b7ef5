"""What a template asks of a config, before any tokenizer is loaded."""

from tfseq.corpus.chats.messages import ASSISTANT
from tfseq.errors import suggest
from tfseq.rows.settings import RowSettings
from tfseq.rows.templates.syntax import CONTENT, Template, names_in, optional_in
from tfseq.support.settings import BadSetting
from tfseq.tables import keys


def check_templates(settings: RowSettings) -> None:
    for name, feature in settings.features.items():
        if template := feature.parsed_template:
            try:
                _check_fields(name, template, settings)
                _check_training(name, template, settings)
            except BadSetting as error:
                raise BadSetting(
                    ["features", name, *error.keys], f"features.{name}.{error.keys[0]}: {error}"
                ) from None


def _check_fields(name: str, template: Template, settings: RowSettings) -> None:
    for field in sorted({*names_in(template.system or ())} - settings.constant_names):
        raise BadSetting(
            ["system"],
            f"found {{{field}}}, which is no constant. For a message from each record, remove "
            f"`system` and set `columns: {{system: {field}}}`; for the braces themselves, write "
            "each twice.",
        )
    fields = [each for each in template.names if each not in settings.constant_names]
    if template.is_chat and fields != [CONTENT]:
        other = next((each for each in fields if each != CONTENT), CONTENT)
        raise BadSetting(
            ["template"],
            f"found {{{other}}}, but a turn has only {{{CONTENT}}}, and constants of other names. "
            "Correct it, or give it under each corpus's `constants`.",
        )
    if not fields:
        raise BadSetting(["template"], "all its fields are constants. Add one that is a column.")
    own = settings.columns_of(name)
    for field in [*own, *settings.constants_of(name)]:
        others = (settings.columns_of(each).get(field) for each in settings.features)
        is_other_kind = any(
            each and (field not in own or (each.type, each.depth) != ("text", own[field].depth))
            for each in others
        )
        is_ids = field in settings.features and field not in own
        if is_other_kind or is_ids or field in (*keys.BOOKKEEPING, "malformed", "keep"):
            raise BadSetting(
                ["template"],
                f"the name {field!r} has another use. Rename the field; a corpus's `columns` can "
                "say where it is found.",
            )


def _check_training(name: str, template: Template, settings: RowSettings) -> None:
    feature = settings.features[name]
    what, known = (
        ("role", template.patterns) if template.is_chat else ("field", settings.columns_of(name))
    )
    for each in feature.trained:
        if each not in known:
            raise BadSetting(
                ["train_on"], f"{each!r} is no {what} of the template. {suggest(each, known)}"
            )
    if feature.is_jinja and feature.trained not in ((), (ASSISTANT,)):
        raise BadSetting(
            ["train_on"], "a Jinja template tells only where answers are. Use assistant or last."
        )
    for slot in (each for pattern in template.patterns.values() for each in optional_in(pattern)):
        if slot.name in feature.train_on:
            raise BadSetting(["train_on"], f"{slot.name} is in an optional part. Move it out.")
    if feature.system is not None and "system" not in template.patterns:
        raise BadSetting(["system"], "it needs a chat's template with the role `system`. Add that.")
