"""Everything that the checks need to know about a package, read in one pass. Nothing is run."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from packaging.requirements import Requirement
from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from jetwheel.errors import Damaged
from jetwheel.wheel import metadata
from jetwheel.wheel.archive import Archive, Files, read_small
from jetwheel.wheel.installed import InstalledFiles
from jetwheel.wheel.library import Library
from jetwheel.wheel.members import GPU, Flaws, read_members
from jetwheel.wheel.metadata import WheelName
from jetwheel.wheel.versioning import STAND_IN

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Origin:
    """The wheel or .dist-info that was read. Compared by identity, so that no cache is stale."""

    path: Path

    def open(self) -> AbstractContextManager[Files]:
        return nullcontext(InstalledFiles(self.path)) if self.path.is_dir() else Archive(self.path)


@dataclass(frozen=True)
class Contents:
    project: str
    libraries: tuple[Library, ...]
    # None if the file's name is not a wheel's. The rest can still be judged.
    name: WheelName | None = None
    dist_info: str = ""
    metadata_version: str = ""
    requires_python: str = ""
    requirements: tuple[Requirement, ...] = ()
    # The tags in its WHEEL file.
    inner_tags: frozenset[Tag] = frozenset()
    version_py: str | None = None
    version_py_text: str = ""
    build_record: dict[str, Any] | None = None
    flaws: Flaws = field(default_factory=Flaws)
    # Static libraries, cubins and fatbins that hold GPU code.
    gpu_files: tuple[Library, ...] = ()
    # For the checks that look into its Python code.
    origin: Origin | None = field(default=None, compare=False)

    @property
    def version(self) -> Version | None:
        return parse_version(self.metadata_version)

    @property
    def is_stand_in(self) -> bool:
        return self.metadata_version.endswith(f"+{STAND_IN}") and not self.libraries

    @property
    def tags(self) -> frozenset[Tag]:
        """The tags in its file's name, which installers go by, or else those in WHEEL."""
        return self.name.tags if self.name else self.inner_tags

    @property
    def library_names(self) -> frozenset[str]:
        """The file names and the sonames of its libraries."""
        return frozenset(name for one in self.libraries for name in (one.name, one.soname) if name)

    @property
    def needed(self) -> frozenset[str]:
        """The sonames that its libraries ask for."""
        return frozenset(name for library in self.libraries for name in library.needed)

    @property
    def is_readable(self) -> bool:
        """Whether every library could be read, so that the absence of something proves anything."""
        return not self.flaws.unreadable and not any(library.damage for library in self.libraries)


def parse_version(text: str) -> Version | None:
    try:
        return Version(text)
    except ValueError:
        return None


def read_contents(files: Files, name: WheelName | None) -> Contents:
    dist_info = metadata.dist_info_of(files)
    described = metadata.read_headers(files, f"{dist_info}/METADATA")
    project = canonicalize_name(str(described.get("Name", "")))
    version_file = metadata.version_file_of(files, project)
    version_text = read_small(files, version_file) if version_file else b""
    version_line = metadata.VERSION_LINE.search(version_text)
    flaws, libraries = read_members(files, dist_info)
    tag_lines = metadata.read_headers(files, f"{dist_info}/WHEEL").get_all("Tag", [])
    return Contents(
        name=name,
        project=project,
        dist_info=dist_info,
        metadata_version=str(described.get("Version", "")).strip(),
        requires_python=str(described.get("Requires-Python", "")),
        requirements=tuple(_valid(Requirement, described.get_all("Requires-Dist", []))),
        inner_tags=frozenset().union(*_valid(parse_tag, tag_lines)),
        version_py=version_line[2].decode(errors="replace") if version_line else None,
        version_py_text=version_text.decode(errors="replace"),
        build_record=_build_record(files, f"{dist_info}/{metadata.BUILD_RECORD}"),
        libraries=tuple(library for library in libraries if library.machine != GPU),
        flaws=flaws,
        gpu_files=tuple(library for library in libraries if library.machine == GPU),
    )


def read_build_record(wheel: Path) -> dict[str, Any] | None:
    """Read only the build record, without a pass over the wheel."""
    try:
        with Archive(wheel) as archive:
            name = f"{metadata.dist_info_of(archive)}/{metadata.BUILD_RECORD}"
            return _build_record(archive, name)
    except (Damaged, OSError):
        return None


def _valid(parse: Callable[[str], T], lines: list[Any]) -> Iterator[T]:
    """Parse header lines, and skip the bad ones: pip's own message about them is better."""
    for line in lines:
        with suppress(ValueError):
            yield parse(str(line).strip())


def _build_record(files: Files, name: str) -> dict[str, Any] | None:
    try:
        record = json.loads(read_small(files, name)) if name in files.sizes else None
    except (ValueError, RecursionError, Damaged):
        return None
    return record if isinstance(record, dict) else None
