"""Hashes every member against RECORD, and reads the libraries among them on the way."""

import hashlib
import re
from collections.abc import Iterator, Set
from dataclasses import dataclass, field

from jetwheel.errors import Damaged
from jetwheel.files import impostor
from jetwheel.wheel import elf, metadata
from jetwheel.wheel.archive import Files
from jetwheel.wheel.directory import MOST_MEMBERS
from jetwheel.wheel.library import Library, LibraryReader, is_library_name

_STRONG_HASHES = {"sha256": hashlib.sha256, "sha384": hashlib.sha384, "sha512": hashlib.sha512}
_CLIMBS_OUT = re.compile(r"[/\\]|[A-Za-z]:|(.*[/\\])?\.\.([/\\]|$)", re.DOTALL)


@dataclass
class Flaws:
    """The paths that have each kind of flaw."""

    unreadable: list[str] = field(default_factory=list)
    altered: list[str] = field(default_factory=list)
    unhashed: list[str] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    climbing: list[str] = field(default_factory=list)


def _listed_then_unlisted(
    files: Files, dist_info: str, flaws: Flaws
) -> Iterator[tuple[str, str | None, str]]:
    """Members in RECORD's order, so that RECORD need not be held in memory."""
    unseen = set(files.sizes) - {f"{dist_info}/RECORD{suffix}" for suffix in ("", ".jws", ".p7s")}
    for count, (path, digest, size) in enumerate(
        metadata.record_rows(files.chunks(f"{dist_info}/RECORD"))
    ):
        if count > 2 * MOST_MEMBERS:
            raise Damaged(
                "RECORD lists more files than any wheel has.", "Check where it came from."
            )
        if path in unseen:
            unseen.remove(path)
            yield path, digest, size
        elif path not in files.sizes and not path.endswith("/"):
            flaws.missing.append(path[:300])
    yield from ((path, None, "") for path in sorted(unseen))


def read_members(
    files: Files, dist_info: str, wanted_exports: Set[bytes] = frozenset()
) -> tuple[Flaws, list[Library]]:
    flaws, libraries = Flaws(), []
    for path, expected, size in _listed_then_unlisted(files, dist_info, flaws):
        if _CLIMBS_OUT.match(path):
            flaws.climbing.append(path)
        algorithm = (expected or "").partition("=")[0]
        try:
            digest, library = _read_member(files, path, algorithm, wanted_exports)
        except Damaged:
            flaws.unreadable.append(path)
            continue
        if library:
            libraries.append(library)
        if expected is None:
            flaws.unlisted.append(path)
        elif algorithm not in _STRONG_HASHES:
            flaws.unhashed.append(path)
        elif not _same_hash(expected, algorithm, digest) or size not in (
            "",
            str(files.sizes[path]),
        ):
            flaws.altered.append(path)
    return flaws, libraries


def _same_hash(expected: str, algorithm: str, digest: bytes) -> bool:
    # Some packing scripts pad the hash or write it in hex, and installers take that.
    return expected.rstrip("=") == metadata.record_hash(algorithm, digest) or expected.endswith(
        f"={digest.hex()}"
    )


def _read_member(
    files: Files, path: str, algorithm: str, wanted_exports: Set[bytes]
) -> tuple[bytes, Library | None]:
    chunks, start = files.chunks(path), b""
    while len(start) < elf.HEADER_SIZE and (chunk := next(chunks, None)) is not None:
        start += chunk
    digest = _STRONG_HASHES.get(algorithm, hashlib.sha256)(start)
    reader = None
    if start.startswith(elf.MAGIC):
        reader = LibraryReader(path, files.sizes[path], lambda: files.chunks(path))
        reader.feed(start)
    for chunk in chunks:
        digest.update(chunk)
        if reader:
            reader.feed(chunk)
    return digest.digest(), reader.finish(wanted_exports) if reader else _false_library(path, start)


def _false_library(path: str, start: bytes) -> Library | None:
    """A file named like a library that is not ELF. A linker script may well be one."""
    if not is_library_name(path) or re.match(rb"\s*(INPUT|GROUP|/\*)", start):
        return None
    if start.startswith((b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")):
        return Library(path, "macOS")
    posing = impostor(start[:512])
    return Library(path, damage=posing.cause.rstrip(".") if posing else "it is not an ELF file")
