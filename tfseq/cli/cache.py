"""Lists what the cache holds, with sizes, or clears it.

All of it can be made again from your files. On a local disk, what a running job uses is never
deleted. In a bucket, tfseq cannot tell what is in use.
"""

import time
from typing import TYPE_CHECKING

import rich.filesize
from absl import flags as absl_flags

from tfseq.cli import common
from tfseq.errors import ConfigError, Error, suggest, visible

if TYPE_CHECKING:
    from tfseq.corpus.cache_folders import Stored

_FILES_SHOWN = 2


def define_flags(flags: absl_flags.FlagValues) -> None:
    common.define_config(flags, required=False)
    absl_flags.DEFINE_string(
        "cache_dir",
        None,
        "The cache's folder. By default it is that of --config, or else the user's.",
        flag_values=flags,
    )
    absl_flags.DEFINE_multi_string(
        "only",
        [],
        "Only the entry with this name, or those of this kind, such as ids. Repeat it for others.",
        flag_values=flags,
    )
    absl_flags.DEFINE_bool("clear", False, "Delete the entries.", flag_values=flags)


def run(flags: absl_flags.FlagValues) -> None:
    from tfseq.config import parse_config
    from tfseq.corpus import cache_folders
    from tfseq.corpus.cache import cache_folder

    if flags.set and not flags.config:
        raise ConfigError("--set changes a config. Give --config too, or else use --cache_dir.")
    configured = flags.config and parse_config(flags.config, common.overrides(flags)).cache_dir
    cache = cache_folder(flags.cache_dir or configured)
    try:
        entries = cache_folders.listing(cache)
    except OSError as error:
        raise Error(f"Cannot list {cache}: {error}. Check your access to it.") from None
    known = {word for each in entries for word in (each.name, each.kind)}
    for word in sorted({*flags.only} - known - {*cache_folders.KINDS}):
        advice = suggest(word, sorted(known | {*cache_folders.KINDS}))
        raise ConfigError(f"--only is {word!r}, which is no entry and no kind in {cache}. {advice}")
    if flags.only:
        entries = [each for each in entries if {each.name, each.kind} & {*flags.only}]
    if flags.clear:
        _clear(entries, cache)
    else:
        _print_table(entries)
        print(visible(f"{_summed(entries)} in {cache}"))


def _clear(entries: list["Stored"], cache: str) -> None:
    from tfseq.corpus.cache_folders import delete

    deleted, faults = [], []
    for entry in entries:
        try:
            delete(entry.folder)
            deleted.append(entry)
        except BlockingIOError:
            print(f"{entry.name} is in use, and stays.")
        except OSError as error:
            faults.append(f"Cannot delete {entry.folder}: {error}. Remove it by hand.")
    print(visible(f"Deleted {_summed(deleted)} in {cache}"))
    if faults:
        raise Error("\n".join(faults))


def _print_table(entries: list["Stored"]) -> None:
    rows = [("Name", "Kind", "Size", "Last used", "Files")] if entries else []
    for each in entries:
        more = len(each.files) - _FILES_SHOWN
        files = ", ".join(each.files[:_FILES_SHOWN]) + (f" and {more} more" if more > 0 else "")
        day = time.strftime("%Y-%m-%d", time.localtime(each.last_used))
        rows.append((each.name, each.kind, rich.filesize.decimal(each.size), day, files))
    for name, kind, size, day, files in rows:
        print(visible(f"{name:<8}  {kind:<10}  {size:>9}  {day:<10}  {files}").rstrip())


def _summed(entries: list["Stored"]) -> str:
    size = rich.filesize.decimal(sum(each.size for each in entries))
    return f"{len(entries)} {'entry' if len(entries) == 1 else 'entries'}, {size}"
