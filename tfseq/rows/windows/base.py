"""What the row makers that cut texts into windows share: their layout and their rules."""

import abc

from tfseq.rows import keys
from tfseq.rows.base import BatchingLimits, RowJob, RowMaker, RowSettings
from tfseq.rows.windows.layout import WindowLayout
from tfseq.rows.windows.settings import Windows
from tfseq.support.settings import BadSetting


class WindowRows(RowMaker, abc.ABC):
    def __init__(self, job: RowJob) -> None:
        super().__init__(job)
        self._windows = windows_of(job.settings)
        self._layout = WindowLayout(self._windows)

    @classmethod
    def taken_names(cls, settings: RowSettings) -> set[str]:
        return super().taken_names(settings) | {*keys.OF_WINDOWS}

    @classmethod
    def check_batching(cls, settings: RowSettings, batching: BatchingLimits) -> None:
        windows = windows_of(settings)
        if batching.method == "packed":
            raise BadSetting(
                ["batching", "method"],
                "windows cannot be packed. Set batching.method to buckets or sorted.",
            )
        if batching.sort_by:
            raise BadSetting(
                ["batching", "sort_by"],
                "windows are sorted by their own length. Remove batching.sort_by.",
            )
        if batching.fixed_shapes and windows.layout == "stacked":
            raise BadSetting(
                ["batching", "fixed_shapes"],
                "fixed_shapes cannot fix the number of stacked windows. Remove it, or set "
                "`layout: flat`.",
            )
        batching.check_rows_fit(windows.length, "windows.length")


def windows_of(settings: RowSettings) -> Windows:
    return settings.windows or Windows()


def check_no_length_limits(settings: RowSettings, may_be_cut: str = "") -> None:
    for name, feature in settings.features.items():
        if feature.type == "tags" or feature.template or feature.infer_padding == "left":
            raise BadSetting(
                ["features", name],
                f"features.{name}: windows cannot hold tags, a template or left padding. Remove "
                "windows; `overflow: split` keeps all of a long text.",
            )
        if feature.pad_to:
            raise BadSetting(
                ["features", name, "pad_to"],
                f"features.{name}.pad_to does not apply to windows. Remove it, and set "
                "`pad_to_length: true` under windows.",
            )
        if name != may_be_cut and (feature.max_length or feature.overflow != "drop"):
            key = "max_length" if feature.max_length else "overflow"
            raise BadSetting(
                ["features", name, key],
                f"features.{name}.{key} does not apply, since windows cover the whole text. "
                "Remove it; windows.length limits a row.",
            )


def check_overlap(settings: RowSettings, taken: int, by: str, other_remedy: str = "") -> None:
    windows = windows_of(settings)
    room = windows.length - taken
    if room <= windows.overlap:
        raise BadSetting(
            ["windows", "overlap"],
            f"windows.overlap is {windows.overlap}, but after {by} a window of length "
            f"{windows.length} has room for {max(room, 0)} tokens, so it could not advance. Raise "
            f"windows.length to over {taken + windows.overlap}, or lower the "
            f"overlap{other_remedy}.",
        )
