"""Runs at the start of the Python that uv resolves with, and stands alone.

uv has no option for either of its jobs. Its --python-platform blanks `platform_release`, by which
packages tell a Jetson. Its --no-build hides every sdist, yet still runs an editable's setup.py.
"""

import json
import os
import platform
import re
import subprocess
import sys
import sysconfig
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

BOARD = "board.json"
# A file for each package whose needs were not asked of its build backend.
UNASKED = "unasked"
# It holds jetwheel's `python` and its `path`, and the right `names` of projects that were misread.
VARIABLE = "JETWHEEL_RESOLVER"
# No import works in the hook's own process.
_READER = """
import json, pathlib, sys
sys.path[:] = sys.argv[1:]
from jetwheel.resolve.declared import read_declared
print(json.dumps(read_declared(pathlib.Path.cwd()).as_headers()))
"""


def describe_board(board: dict[str, str]) -> None:
    """Answers as the board would, where installers look for markers and tags."""
    answers = (
        (platform, "machine", board["machine"]),
        (platform, "release", board["kernel"]),
        (platform, "version", ""),
        (sysconfig, "get_platform", f"linux-{board['machine']}"),
        (os, "confstr", f"glibc {board['glibc']}"),
    )
    for module, name, answer in answers:
        setattr(module, name, lambda *_, answer=answer: answer)


def prepare_metadata(folder: str, *_: Any, **__: Any) -> str:
    """The PEP 517 hook, from what the source says without being run."""
    told = json.loads(os.environ[VARIABLE])
    reader = (told["python"], "-I", "-c", _READER, *told["path"])
    stated = json.loads(subprocess.check_output(reader))
    fallback = re.sub("[^a-z0-9]+", "-", Path.cwd().name.lower()).strip("-") or "project"
    [name], [version] = stated.get("Name", [fallback]), stated.get("Version", ["0"])
    name = told["names"].get(name, name)
    stated |= {"Name": [name], "Version": [version]}
    lines = ["Metadata-Version: 2.1"]
    lines += [f"{field}: {value}" for field, values in stated.items() for value in values]
    described = Path(folder, f"{name.replace('-', '_')}-{version}.dist-info")
    described.mkdir()
    (described / "METADATA").write_text("\n".join(lines) + "\n", "utf-8")
    Path(sys.prefix, UNASKED, re.sub(r"[^\w.+!=-]", "_", f"{name}=={version}")).touch()
    return described.name


class _Backend(ModuleType):
    prepare_metadata_for_build_wheel = staticmethod(prepare_metadata)
    prepare_metadata_for_build_editable = staticmethod(prepare_metadata)

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("build_", "get_requires")):
            raise AttributeError(name)
        return self  # a backend may be an object inside its module


class _EveryImport:
    """Whatever is imported from here on is our backend, so that no package's code can load."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name in ("sitecustomize", "usercustomize"):
            raise ModuleNotFoundError(name=name)
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Backend(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def start() -> None:
    if sys.flags.isolated:  # uv asks what this Python is
        if board := json.loads(Path(sys.prefix, BOARD).read_bytes()):
            describe_board(board)
    elif not isinstance(sys.meta_path[0], _EveryImport):
        sys.meta_path.insert(0, _EveryImport())
