"""What a cluster's worker needs of this host: the user's code, and a config's small files."""

import atexit
import importlib
import os
import pathlib
import shutil
import sys
import tempfile
import uuid
from typing import NamedTuple, Self

from tfseq.config import Config
from tfseq.rows.templates.syntax import names_jinja_file
from tfseq.support import storage, user_code

# A larger file or folder may be a corpus, which workers must find at the same path.
MOST_BYTES = 2**26
_THIS_PROCESS = uuid.uuid4().hex


class Luggage(NamedTuple):
    sender: str
    # By their paths below the root of their package.
    code: dict[str, bytes]
    # The files and folders that the config names, and the content of each file.
    named: list[str]
    contents: dict[str, bytes]

    @classmethod
    def of(cls, config: Config) -> Self:
        plugins = [each for each in config.plugins if not each.is_built_in]
        code: dict[str, bytes] = {}
        for plugin in plugins:
            with plugin.blamed("cannot be sent to workers"):
                code |= user_code.sources(plugin.name.partition(":")[0])
        paths = [path for each in config.tokenizers.values() for path in each.files().values()]
        paths += [path for each in plugins for path in each.files().values()]
        paths += [x.template for x in config.features.values() if names_jinja_file(x.template)]
        named, contents = list[str](), dict[str, bytes]()
        for path in {storage.local_path(each) for each in paths if storage.is_local(each)}:
            own = [x for x in (pathlib.Path(path), *pathlib.Path(path).rglob("*")) if x.is_file()]
            if own and sum(each.stat().st_size for each in own) <= MOST_BYTES:
                named.append(path)
                contents |= {str(each): each.read_bytes() for each in own}
        return cls(_THIS_PROCESS, code, named, contents)

    def unpack(self) -> None:
        """From now on this process has the sender's code and files, in place of its own."""
        if self.sender == _THIS_PROCESS:
            return
        folder = tempfile.mkdtemp(prefix="tfseq-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        code, files = os.path.join(folder, "code"), os.path.join(folder, "files")
        placed = {os.path.join(code, name): text for name, text in self.code.items()}
        for path, content in (placed | {files + k: x for k, x in self.contents.items()}).items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            pathlib.Path(path).write_bytes(content)
        storage.stand_ins.clear()
        storage.stand_ins.update({path: files + path for path in self.named})
        # A worker may live on from a job that had other versions of these modules.
        for name in self.code:
            if name.endswith(".py"):
                module = name.removesuffix(".py").replace(os.sep, ".").removesuffix(".__init__")
                sys.modules.pop(module, None)
        sys.path.insert(0, code)
        importlib.invalidate_caches()
