"""What a config's features must keep to together, before any tokenizer is loaded."""

from tfseq.rows.features import check_tags
from tfseq.rows.settings import RowSettings
from tfseq.rows.templates.rules import check_templates
from tfseq.support.settings import BadSetting


def check_features(settings: RowSettings) -> None:
    """The rules for any config but those of `task: qa`."""
    for name, feature in settings.features.items():
        if feature.max_per_token or (feature.type == "number" and feature.rank):
            key = "max_per_token" if feature.max_per_token else "rank"
            what = key if feature.max_per_token else "the rank of a number"
            raise BadSetting(
                ["features", name, key],
                f"features.{name}: {what} applies only with `task: qa`. Remove it.",
            )
    check_tags(settings.features)
    check_templates(settings)
    divided = [name for name, each in settings.sequences.items() if each.overflow == "split"]
    if settings.windows:
        divided.insert(0, _windowed(settings))
        check_windowed(divided[0], settings)
        feature = settings.features[divided[0]]
        check_overlap(settings, feature.bos + feature.eos, f"{feature.bos + feature.eos} marks")
    if len(divided) > 1:
        raise BadSetting(
            ["features", divided[1], "overflow"],
            f"features.{divided[1]}: {divided[0]} gives several rows already, and nothing tells "
            "which of their parts belong together. Use drop or truncate.",
        )


def check_windowed(name: str, settings: RowSettings) -> None:
    """The feature that is cut into windows takes its lengths from those."""
    feature = settings.features[name]
    if feature.pad_to:
        raise BadSetting(
            ["features", name, "pad_to"],
            f"features.{name}.pad_to does not apply to windows. Remove it, and set "
            "`pad_to_length: true` under windows.",
        )
    if feature.max_length or feature.overflow != "drop":
        key = "max_length" if feature.max_length else "overflow"
        raise BadSetting(
            ["features", name, key],
            f"features.{name}.{key} does not apply, since windows cover the whole text. "
            "Remove it; windows.length limits a row.",
        )


def check_overlap(settings: RowSettings, taken: int, by: str, other_remedy: str = "") -> None:
    """Raises unless a window has room to advance, after `taken` of its tokens."""
    windows = settings.windows
    if windows and (room := windows.length - taken) <= windows.overlap:
        raise BadSetting(
            ["windows", "overlap"],
            f"windows.overlap is {windows.overlap}, but after {by} a window of length "
            f"{windows.length} has room for {max(room, 0)} tokens, so it could not advance. Raise "
            f"windows.length to over {taken + windows.overlap}, or lower the "
            f"overlap{other_remedy}.",
        )


def _windowed(settings: RowSettings) -> str:
    windows, sequences = settings.windows, settings.sequences
    assert windows, "it is called only for a config with windows"
    name = windows.feature or next(iter(sequences))
    if name not in sequences or not (windows.feature or len(sequences) == 1):
        raise BadSetting(
            ["windows"],
            f"windows.feature must name the feature to cut: one of {', '.join(sequences)}.",
        )
    feature = sequences[name]
    if feature.type == "text" and feature.rank:
        raise BadSetting(["windows"], f"{name} is a list of texts. Cut one text into windows.")
    if windows.layout == "stacked" and feature.infer_padding == "left":
        raise BadSetting(
            ["features", name, "infer_padding"],
            "stacked windows cannot be padded on the left. Remove it, or set `layout: flat`.",
        )
    return name
