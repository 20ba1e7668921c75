"""What a build folder remembers between runs, and what must go before the next run trusts it."""

import os
import re
import struct
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jetwheel.errors import Refused
from jetwheel.files import load_state, read_text, remove, save_state
from jetwheel.source import git
from jetwheel.source.snapshot import TICK, clock_of

_STATE_FORMAT = 1
# Linux writes changed pages out within about 35 seconds; a power cut can lose newer ones.
_UNFLUSHED_SECONDS = 90


def _boot() -> str:
    return read_text(Path("/proc/sys/kernel/random/boot_id")).strip()


@dataclass(frozen=True)
class BuildFolder:
    """`objects_in` matches the one of setuptools' folders, if any, in which Ninja works."""

    path: Path
    objects_in: str | None = None

    def _cmake_folders(self) -> list[Path]:
        """List where CMake may work. scikit-build has a folder of its own, beside build/."""
        return [self.path, *self.path.parent.glob("_skbuild/*/cmake-build")]

    def _outputs(self) -> list[Path]:
        return [path for folder in self._cmake_folders() for path in _outputs_in(folder)]

    def _forget_configuration(self) -> None:
        for folder in self._cmake_folders():
            remove(folder / "CMakeCache.txt")

    def _load(self) -> dict[str, Any]:
        return load_state(self.path / "jetwheel.json", _STATE_FORMAT)

    def _update(self, **changes: object) -> None:
        save_state(self.path / "jetwheel.json", _STATE_FORMAT, self._load() | changes)

    @property
    def cache_is_doubtful(self) -> bool:
        """Whether a header changed during a compile, which caches old code under its new text."""
        return bool(self._load().get("doubtful"))

    def mark_cache_doubtful(self, doubtful: bool) -> None:
        self._update(doubtful=doubtful)

    def made_in(self) -> Path:
        """Say where the folder was when it was last built in."""
        cache = read_text(self.path / "CMakeCache.txt")
        by_cmake = re.search(r"(?m)^CMAKE_CACHEFILE_DIR:INTERNAL=(.*)$", cache)
        return Path(self._load().get("folder") or (by_cmake[1] if by_cmake else self.path))

    def require_ours(self) -> None:
        if any(self.path.glob("*")) and not self._load():
            cause = f"jetwheel has not built in {self.path}, so it does not remove that folder."
            raise Refused(cause, "Move it away, or build elsewhere.")

    def clear(self, source: Path) -> None:
        """Remove all that builds made. Some projects keep files of their own in build/."""
        if self.path == source / "build" and git.query(source, "ls-files", "build"):
            git.query(source, "clean", "-ffdxq", "--", "build")
        else:
            remove(self.path)
        remove(source / "_skbuild")

    def adopt(self, compiling: str, linking: str, layout: str, *, unknown_is_same: bool) -> str:
        """Remove what Ninja would wrongly keep, given three fingerprints. Returns a remark."""
        state, remark = self._load(), ""

        def differs(key: str, value: str) -> bool:
            return bool(state) and state.get(key, value if unknown_is_same else None) != value

        if differs("compiling", compiling):
            remark = "The compiler or a variable that it reads has changed, so all compiles again."
            for path in {*self._outputs(), *self.path.rglob("*.[gp]ch")}:
                if path.suffix in (".o", ".gch", ".pch"):
                    path.unlink()
        elif differs("linking", linking):
            remark = "A variable that the linker reads has changed, so all links again."
            for path in filter(_is_linked, self._outputs()):
                path.unlink()
        if state.get("layout") != layout:
            # CMake would miss a new file, and keep an option's old default.
            self._forget_configuration()
        self._update(folder=str(self.path), compiling=compiling, linking=linking, layout=layout)
        return remark

    def wheel_built_from(self, python: str, inputs: str) -> Path | None:
        built = self._load().get("wheels", {}).get(python, {})
        fresh = built.get("inputs") == inputs and Path(built["file"]).is_file()
        return Path(built["file"]) if fresh else None

    def begin(self, settings: str, python: str) -> list[str]:
        """Make the folder safe to build in. Returns what was done, for the user."""
        state, remarks = self._load(), []
        if state.get("running") is not None:
            lost = _remove_broken(self._outputs())
            if state["running"] != _boot():
                lost += _remove_newest(self._outputs())
            remarks.append(
                "Resuming an unfinished build"
                + (f"; {lost} doubtful files are made again." if lost else ".")
            )
        staging = {name for name in ("bdist.*", "lib.*", "temp.*") if name != self.objects_in}
        if state.get("configured") != settings:
            if state.get("configured"):
                remarks.append(
                    "Settings, fixes or the Python have changed, so CMake configures again."
                )
            # With a cache in place PyTorch would ignore the new settings.
            self._forget_configuration()
            self._update(configured=None)
            staging.add("temp.*")
        # setuptools packs whatever lies in these, be it half copied or from an earlier run.
        for folder in [found for pattern in staging for found in self.path.glob(pattern)]:
            remove(folder)
        if self.objects_in:  # nothing of other settings is left, and there may be no CMake to tell
            self.mark_configured(settings)
        others = {key: built for key, built in state.get("wheels", {}).items() if key != python}
        self._update(running=_boot(), wheels=others)
        return remarks

    def is_configured_with(self, settings: str) -> bool:
        return self._load().get("configured") == settings

    def mark_configured(self, settings: str) -> None:
        self._update(configured=settings)

    def finish(
        self, settings: str, python: str = "", inputs: str = "", wheel: Path | None = None
    ) -> None:
        os.sync()  # from here on nothing checks these files again
        built = {python: {"inputs": inputs, "file": str(wheel)}} if wheel else {}
        wheels = self._load().get("wheels", {}) | built
        self._update(configured=settings, running=None, wheels=wheels)


def _outputs_in(build: Path) -> list[Path]:
    """List the files that Ninja has finished or begun: those in its log, and every object."""
    logged = (line.split("\t") for line in read_text(build / ".ninja_log").splitlines())
    named = {build / fields[3] for fields in logged if len(fields) == 5}
    found = {*named, *build.rglob("*.o"), *build.glob("lib/*")}
    return [path for path in found if path.is_file() and not path.is_symlink()]


def _is_linked(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4) == b"\x7fELF" and path.suffix != ".o"


def _is_cut_off(path: Path) -> bool:
    """Whether an ELF file is shorter than its header says. It ends with its section headers."""
    with path.open("rb") as stream:
        header = stream.read(64)
    if len(header) < 64 or not any(header):
        return True
    if not header.startswith(b"\x7fELF\x02\x01"):
        return False
    start, entry_size, count = struct.unpack_from("<Q10xHH", header, 40)
    return bool(path.stat().st_size < start + entry_size * max(count, 1))


def _remove_broken(outputs: list[Path]) -> int:
    broken = [path for path in outputs if path.suffix in (".o", ".so") and _is_cut_off(path)]
    for path in broken:
        path.unlink()
    return len(broken)


def _remove_newest(outputs: list[Path]) -> int:
    """Remove the files that may not have reached the disk before a power cut."""
    times = {path: path.stat().st_mtime for path in outputs if path.name != "build.ninja"}
    since = max(times.values(), default=0) - _UNFLUSHED_SECONDS
    doubtful = [path for path, date in times.items() if date >= since]
    for path in doubtful:
        path.unlink()
    return len(doubtful)


def require_right_clock(folder: Path, witnesses: Iterable[Path]) -> None:
    """Refuse a clock that is behind the files' dates: Ninja would loop, or miss an edit."""
    now = clock_of(folder)
    for path in witnesses:
        if path.exists() and (date := path.stat().st_mtime_ns) > now + TICK:
            raise Refused(
                f"The clock says {_as_text(now)}, but {path} was written on {_as_text(date)}. "
                "A board without a battery forgets the time when it is off.",
                "Set the clock: sudo timedatectl set-ntp true, or sudo date -s 'YYYY-MM-DD HH:MM'. "
                "If it is right, run: jetwheel clean --remove build,envs,tools",
            )


def _as_text(date: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(date // 10**9))
