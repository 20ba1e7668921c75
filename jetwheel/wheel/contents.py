"""Everything that the checks need to know about a package, read in one pass. Nothing is run."""

import hashlib
import json
import re
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from jetwheel.errors import Damaged
from jetwheel.wheel import elf, metadata
from jetwheel.wheel.archive import Files, impostor, read_small
from jetwheel.wheel.library import Library, LibraryReader, is_library_name
from jetwheel.wheel.metadata import WheelName

_STRONG_HASHES = ("sha256", "sha384", "sha512")


@dataclass
class Flaws:
    """The paths that have each kind of flaw."""

    unreadable: list[str] = field(default_factory=list)
    altered: list[str] = field(default_factory=list)
    unhashed: list[str] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    climbing: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Contents:
    # None if the file's name is not a wheel's. The rest can still be judged.
    name: WheelName | None
    project: str
    dist_info: str
    metadata_version: str
    requires_python: str
    requirements: tuple[Requirement, ...]
    wheel_tags: tuple[str, ...]
    version_py: str | None
    version_py_text: str
    build_record: dict[str, Any] | None
    libraries: tuple[Library, ...]
    flaws: Flaws

    @property
    def is_readable(self) -> bool:
        """Whether every library could be read, so that the absence of something proves anything."""
        return not self.flaws.unreadable and not any(library.damage for library in self.libraries)


def read_contents(
    files: Files, name: WheelName | None, wanted_exports: Set[bytes] = frozenset()
) -> Contents:
    dist_info = metadata.dist_info_of(files)
    described = metadata.read_headers(files, f"{dist_info}/METADATA")
    project = canonicalize_name(str(described.get("Name", "")))
    version_file = metadata.version_file_of(files, project)
    version_text = read_small(files, version_file) if version_file else b""
    version_line = metadata.VERSION_LINE.search(version_text)
    flaws, libraries = read_members(files, dist_info, wanted_exports)
    return Contents(
        name=name,
        project=project,
        dist_info=dist_info,
        metadata_version=str(described.get("Version", "")).strip(),
        requires_python=str(described.get("Requires-Python", "")),
        requirements=tuple(_requirements(described.get_all("Requires-Dist", []))),
        wheel_tags=tuple(
            map(str, metadata.read_headers(files, f"{dist_info}/WHEEL").get_all("Tag", []))
        ),
        version_py=version_line[2].decode(errors="replace") if version_line else None,
        version_py_text=version_text.decode(errors="replace"),
        build_record=_build_record(files, f"{dist_info}/{metadata.BUILD_RECORD}"),
        libraries=tuple(libraries),
        flaws=flaws,
    )


def _requirements(lines: list[Any]) -> Iterator[Requirement]:
    for line in lines:
        try:
            yield Requirement(str(line))
        except InvalidRequirement:
            continue  # pip's own message about it is the better one


def _build_record(files: Files, name: str) -> dict[str, Any] | None:
    try:
        record = json.loads(read_small(files, name)) if name in files.sizes else None
    except (ValueError, RecursionError, Damaged):
        return None
    return record if isinstance(record, dict) else None


def _climbs_out(path: str) -> bool:
    return bool(re.search(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)", path))


def read_members(
    files: Files, dist_info: str, wanted_exports: Set[bytes] = frozenset()
) -> tuple[Flaws, list[Library]]:
    """Hash every member against RECORD, and read the libraries among them on the way."""
    record = metadata.parse_record(read_small(files, f"{dist_info}/RECORD"))
    unhashable = {f"{dist_info}/RECORD{suffix}" for suffix in ("", ".jws", ".p7s")}
    flaws = Flaws(missing=[p for p in record if p not in files.sizes and not p.endswith("/")])
    libraries = []
    for path, size in files.sizes.items():
        if path in unhashable:
            continue
        if _climbs_out(path):
            flaws.climbing.append(path)
        expected, listed_size = record.get(path, ("", ""))
        algorithm = expected.partition("=")[0]
        try:
            digest, library = _read_member(
                files, path, algorithm if algorithm in _STRONG_HASHES else "sha256", wanted_exports
            )
        except Damaged:
            flaws.unreadable.append(path)
            continue
        libraries += [library] if library else []
        if path not in record:
            flaws.unlisted.append(path)
        elif algorithm not in _STRONG_HASHES:
            flaws.unhashed.append(path)
        elif expected.rstrip("=") not in (
            metadata.record_hash(algorithm, digest),
            f"{algorithm}={digest.hex()}",
        ) or listed_size not in ("", str(size)):
            flaws.altered.append(path)
    return flaws, libraries


def _read_member(
    files: Files, path: str, algorithm: str, wanted_exports: Set[bytes]
) -> tuple[bytes, Library | None]:
    chunks, start = files.chunks(path), b""
    while len(start) < elf.HEADER_SIZE and (chunk := next(chunks, None)) is not None:
        start += chunk
    is_elf = start.startswith(elf.MAGIC)
    reader = LibraryReader(path, files.sizes[path], lambda: files.chunks(path)) if is_elf else None
    digest = hashlib.new(algorithm)
    for chunk in chain([start], chunks):
        digest.update(chunk)
        if reader:
            reader.feed(chunk)
    if reader:
        return digest.digest(), reader.finish(wanted_exports)
    return digest.digest(), _false_library(path, start)


def _false_library(path: str, start: bytes) -> Library | None:
    """A file named like a library that is not ELF. A linker script may well be one."""
    if not is_library_name(path) or re.match(rb"\s*(INPUT|GROUP|/\*)", start):
        return None
    if start.startswith((b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")):
        return Library(path, "macOS")
    posing = impostor(start[:512])
    return Library(path, damage=posing.cause.rstrip(".") if posing else "it is not an ELF file")
