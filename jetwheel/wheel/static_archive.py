"""Reads which machines the objects in a static library are for."""

import struct
from collections.abc import Iterator
from pathlib import Path

from jetwheel.errors import FETCH_AGAIN, Damaged

_MAGIC = b"!<arch>\n"
_HEADER_SIZE = 60
_ELF = {3: "i686", 40: "arm", 62: "x86_64", 183: "aarch64"}
_MACH_O = {0x01000007: "x86_64", 0x0100000C: "aarch64", 0x0200000C: "arm64_32"}
_COFF = {0x14C: "i686", 0x8664: "x86_64", 0xAA64: "aarch64"}


def kind_of(start: bytes) -> tuple[str, str] | None:
    """The format and the machine of an object or a shared library, from its first 20 bytes."""
    if len(start) < 20:
        return None
    if start.startswith(b"\x7fELF"):
        return "ELF", _ELF.get(struct.unpack_from("<H", start, 18)[0], "another machine")
    if start[1:4] == b"\xfa\xed\xfe":
        return "Mach-O", _MACH_O.get(struct.unpack_from("<I", start, 4)[0], "another machine")
    number = struct.unpack_from("<H", start, 6 if start.startswith(b"\0\0\xff\xff") else 0)[0]
    return ("COFF", _COFF[number]) if number in _COFF else None


def kinds_in(archive: Path) -> set[tuple[str, str]]:
    return set(filter(None, map(kind_of, _starts(archive))))


def _starts(archive: Path) -> Iterator[bytes]:
    size = archive.stat().st_size
    with archive.open("rb") as stream:
        if stream.read(len(_MAGIC)) != _MAGIC:
            raise Damaged(f"{archive.name} is not a static library.", FETCH_AGAIN)
        while header := stream.read(_HEADER_SIZE):
            length = header[48:58].strip()
            if header[58:] != b"`\n" or not length.isdigit() or stream.tell() + int(length) > size:
                raise Damaged(f"{archive.name} is cut off or damaged.", FETCH_AGAIN)
            name, end = header[:16].strip(), stream.tell() + int(length)
            if name.startswith(b"#1/") and name[3:].isdigit():  # BSD keeps a long name in the data
                name = stream.read(min(int(name[3:]), int(length)))
            if name not in (b"/", b"//", b"/SYM64/") and not name.startswith(b"__.SYMDEF"):
                yield stream.read(min(20, end - stream.tell()))
            stream.seek(end + end % 2)
