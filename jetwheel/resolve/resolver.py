"""Runs uv's resolver as if on the board, and so that no package's code can run."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path

from packaging.version import Version

from jetwheel.context import Context
from jetwheel.files import fingerprint, read_text, remove
from jetwheel.indexes import Indexes
from jetwheel.resolve import installer, resolver_hook, uv
from jetwheel.resolve.artifacts import Artifact, rank
from jetwheel.targets.jetpack import JetPack, marker_environment
from jetwheel.version import __version__
from jetwheel.wheel.metadata import WheelName


@dataclass(frozen=True)
class Resolver:
    context: Context
    # A folder that lasts, and one that is removed after the run.
    cache: Path
    scratch: Path
    python: str
    machine: str
    glibc: Version
    jetpack: JetPack | None
    # Whether the target is this machine, which then answers for itself.
    is_host: bool = False
    # The indexes whose pages this run has refreshed.
    _refreshed: set[str] = field(default_factory=set)

    @cached_property
    def markers(self) -> dict[str, str]:
        return marker_environment(self.python, self.machine, self.jetpack)

    def rank(self, wheel: WheelName) -> int:
        return rank(wheel, self.machine, self.glibc, self.python)

    def write(self, name: str, lines: Iterable[str]) -> Path:
        """Write a file for uv to read."""
        (self.scratch / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return self.scratch / name

    def write_links(self, name: str, files: Iterable[Artifact]) -> str:
        """Write a page that offers these files, and return its URL for --find-links."""
        links = (f'<a href="{escape(one.url())}">{escape(one.file_name)}</a>' for one in files)
        return self.write(name, ("<!DOCTYPE html>", *links)).as_uri()

    @cached_property
    def _environment(self) -> Path:
        board = None
        if self.jetpack and not self.is_host:
            board = {
                "machine": self.machine,
                "glibc": str(self.jetpack.glibc),
                "kernel": self.markers["platform_release"],
            }
        hook = read_text(Path(resolver_hook.__file__))
        contents = fingerprint([board, hook, __version__, sys.executable, sys.version])[:16]
        folder = self.cache / "resolvers" / contents

        def fill() -> None:
            installer.make_environment(folder, Path(sys.executable), self.context.environ)
            site = next(folder.glob("lib/*/site-packages"))
            (site / "resolver_hook.py").write_text(hook)
            (site / "resolver_hook.pth").write_text("import resolver_hook; resolver_hook.start()\n")
            (folder / resolver_hook.BOARD).write_text(json.dumps(board))
            (folder / resolver_hook.UNASKED).mkdir()

        if not installer.holds(folder, contents):  # the lock's library is slow to import
            installer.fill_once(folder, contents, fill)
        return folder

    def was_not_asked(self, name: str, version: str | None) -> bool:
        """Whether only its own code could have said what this package needs."""
        return any((self._environment / resolver_hook.UNASKED).glob(f"{name}=={version or '*'}"))

    def empty_cache(self) -> None:
        """Empty uv's cache, which holds each address that uv has seen."""
        remove(self._environment / "uv")

    def run(
        self,
        arguments: Sequence[str | Path],
        indexes: Indexes,
        cwd: Path,
        *,
        keeps_cache: bool,
        offline: bool = False,
    ) -> None:
        # A cache of its own, as the hook's answers must not reach the user's installs.
        cache = (self._environment if keeps_cache else self.scratch) / "uv"
        own = (
            *("--quiet", "--no-python-downloads", "--no-build-isolation"),
            *("--python", self._environment / "bin/python"),
            *("--cache-dir", cache),
        )
        ignored = ("UV_CONSTRAINT", "PYTHONPATH", "PYTHONHOME")
        environ = {
            name: value for name, value in self.context.environ.items() if name not in ignored
        }
        if offline:
            environ["UV_OFFLINE"] = "1"
        is_first = not self._refreshed.issuperset(("", *indexes.searched))
        if keeps_cache and not offline:
            self._refreshed.update(("", *indexes.searched))
        names: dict[str, str] = {}
        path = [str(Path(__file__).parents[2]), *map(os.path.abspath, sys.path)]
        while True:
            told = {"python": sys.executable, "path": path, "names": names}
            environ[resolver_hook.VARIABLE] = json.dumps(told)
            try:
                return uv.run((*arguments, *own), indexes, environ, cwd=cwd, is_first=is_first)
            except uv.WrongName as wrong:
                if wrong.stated in names:
                    raise
                names[wrong.stated] = wrong.asked
