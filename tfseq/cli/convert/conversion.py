"""A conversion's result: our config, the files that go with it, and a report."""

import os
import reprlib
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from tfseq.cli.convert.settings import Settings
from tfseq.config import parse_config
from tfseq.config.overrides import overridden
from tfseq.errors import ConfigError
from tfseq.support.files import is_there
from tfseq.support.writing import write_atomically


class Conversion:
    """Collects what will be written to `output`. Relative paths are sought in `folders`."""

    def __init__(self, settings: Settings, output: str, folders: Sequence[str]) -> None:
        self.settings = settings
        self.output = output
        self.config: dict[str, Any] = {"task": "translation"}
        self.files: dict[str, str] = {}
        # What the user should know, beyond the defaults and the settings left over.
        self.notes: list[str] = []
        # Why settings are left over, by key or by the start of a key.
        self.reasons: dict[str, str] = {}
        self._folders = folders

    def set(self, key: str, value: Any) -> None:
        """Sets a dotted key of our config, unless the value is None."""
        if value is not None:
            *sections, last = key.split(".")
            section = self.config
            for name in sections:
                section = section.setdefault(name, {})
            section[last] = value

    def carry(self, table: Mapping[str, tuple[str, Any]]) -> None:
        """Copies settings that differ only in name: theirs -> (ours, type)."""
        for theirs, (ours, kind) in table.items():
            self.set(ours, self.settings.take(theirs, kind))

    def note_tied_output(self) -> None:
        self.notes.append(
            "The original has an output layer of its own. Here the target embedding is the output "
            "layer too, so the model has fewer weights."
        )

    def find(self, path: str) -> str:
        """Where one of their paths leads from here."""
        if "://" in path:
            return path
        places = [os.path.join(folder, os.path.expanduser(path)) for folder in self._folders]
        return next(filter(is_there, places), places[-1])

    def rebase(self, path: str) -> str:
        """One of their paths as our config must give it, relative to its own folder."""
        found = self.find(path)
        if "://" in found:
            return found
        if not is_there(found):
            self.notes.append(f"{path} was not found. Correct its path, or pass --data_dir.")
        if os.path.isabs(os.path.expanduser(path)) or "://" in self.output:
            return os.path.abspath(found)
        return os.path.relpath(found, os.path.dirname(os.path.abspath(self.output)))

    def add_file(self, suffix: str, content: str) -> str:
        """Adds a file beside the config, and returns the name that the config knows it by."""
        path = f"{os.path.splitext(self.output)[0]}.{suffix}"
        self.files[path] = content
        return os.path.basename(path)

    def report(self) -> str:
        assumed = [f"{key}: {_shown(value)}" for key, value in self.settings.assumed.items()]
        sections = {
            "Defaults assumed": assumed,
            "Not carried over": list(self._left_over()),
            "Check": list(dict.fromkeys(self.notes)),
        }
        lines = []
        for title, entries in sections.items():
            lines += [f"{title}:"] if entries else []
            for entry in entries:
                printable = "".join(each if each.isprintable() else "?" for each in entry)
                lines += textwrap.wrap(
                    printable,
                    96,
                    initial_indent="  - ",
                    subsequent_indent="    ",
                    break_long_words=False,
                    break_on_hyphens=False,
                )
        return "\n".join(lines)

    def _left_over(self) -> Iterator[str]:
        for key, value in self.settings.left().items():
            starts = [start for start in self.reasons if key.startswith(start)]
            reason = f" ({self.reasons[max(starts, key=len)]})" if starts else ""
            yield f"{key}: {_shown(value)}{reason}"

    def save(self, overwrite: bool, overrides: Mapping[str, Any]) -> None:
        """Writes the config, with the report as its opening comment."""
        try:
            parse_config(self.config, overrides)
        except ConfigError as error:
            raise ConfigError(f"These settings make no valid tfseq config.\n{error}") from None
        comment = textwrap.indent(f"Written by `tfseq convert`.\n{self.report()}", "# ")
        text = yaml.safe_dump(
            overridden(self.config, overrides), allow_unicode=True, sort_keys=False
        )
        files = {**self.files, self.output: f"{comment}\n\n{text}"}
        for path in files:
            if not overwrite and is_there(path):
                raise ConfigError(f"{path} exists. Choose another --output, or pass --overwrite.")
        for path, content in files.items():
            write_atomically(path, content.encode())


def _shown(value: Any) -> str:
    brief = reprlib.Repr()
    brief.maxstring = 200
    return str(value).lower() if isinstance(value, bool) else brief.repr(value)
