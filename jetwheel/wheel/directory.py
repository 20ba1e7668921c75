"""Reads a zip's central directory into far less memory per member than zipfile keeps."""

import struct
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from jetwheel.errors import FETCH_AGAIN, Damaged
from jetwheel.files import CHUNK

# Real torch wheels have about 13,000 members and unpack to under 6 GB.
MOST_MEMBERS = 250_000
MOST_UNPACKED_BYTES = 64 << 30
_LARGEST_DIRECTORY = 64 << 20

_ON_DISK = struct.Struct("<4sxB2xHHHHIIIHHH4xII")
_KEPT = struct.Struct("<QQQIIHHHHB")
_UTF_8, _ZIP_64 = 0x800, 0xFFFFFFFF
_LONGEST_ENTRY = _ON_DISK.size + 3 * 0xFFFF
_Read = Callable[[int, int], bytes]


class Entry(NamedTuple):
    size: int
    packed_size: int
    offset: int
    crc: int
    attributes: int
    flags: int
    method: int
    time: int
    date: int
    system: int


class Directory(Mapping[str, int]):
    """Each member's unpacked size, by name. Folders are left out."""

    def __init__(self, read: _Read, file_size: int) -> None:
        self._entries: dict[str, bytes] = {}
        unpacked = packed = 0
        try:
            for name, entry in _entries(read, *_find_directory(read, file_size)):
                if name in self._entries:
                    raise Damaged(
                        f"The zip holds {name} twice.", "Get one that was packed properly."
                    )
                if not name.endswith("/"):
                    self._entries[name] = _KEPT.pack(*entry)
                    unpacked, packed = unpacked + entry.size, packed + entry.packed_size
        except (struct.error, ValueError) as error:
            raise Damaged("The zip's directory is damaged.", FETCH_AGAIN) from error
        _refuse_past_limits(len(self._entries), unpacked)
        if packed > file_size:
            raise Damaged("The zip's members overlap or reach past its end.", FETCH_AGAIN)

    def entry(self, name: str) -> Entry:
        return Entry._make(_KEPT.unpack(self._entries[name]))

    def __getitem__(self, name: str) -> int:
        return int.from_bytes(self._entries[name][:8], "little")

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def _refuse_past_limits(members: int, unpacked: int) -> None:
    cure = "No real wheel comes near that; check where this one came from."
    if members > MOST_MEMBERS:
        raise Damaged(f"It has {members:,} members; the limit is {MOST_MEMBERS:,}.", cure)
    if unpacked > MOST_UNPACKED_BYTES:
        limit = MOST_UNPACKED_BYTES >> 30
        raise Damaged(f"It unpacks to {unpacked >> 30:,} GB; the limit is {limit} GB.", cure)


def _find_directory(read: _Read, file_size: int) -> tuple[int, int]:
    """Where it starts and ends, judged by the end record before anything large is read."""
    tail_at = max(file_size - 66_000, 0)
    tail = read(tail_at, file_size - tail_at)
    end = tail.rfind(b"PK\x05\x06")
    if end < 0 or len(tail) < end + 22:
        cause = "The file is cut off: the end of the zip is missing, as after a broken download."
        raise Damaged(cause, FETCH_AGAIN)
    count, size, start = struct.unpack_from("<HII", tail, end + 10)
    if end >= 76 and tail.startswith(b"PK\x06\x06", end - 76):
        end -= 76
        count, size, start = struct.unpack_from("<QQQ", tail, end + 32)
    _refuse_past_limits(count, 0)
    if size > _LARGEST_DIRECTORY:
        cause = f"The zip's directory is past the limit of {_LARGEST_DIRECTORY >> 20} MB."
        raise Damaged(cause, FETCH_AGAIN)
    # Installers go by the size and not the offset. If these differ, they would see other members.
    if start + size != tail_at + end:
        raise ValueError("the directory is not where the end record says")
    return start, start + size


def _entries(read: _Read, position: int, end: int) -> Iterator[tuple[str, Entry]]:
    data, at = b"", 0
    while position < end:
        if len(data) - at < min(_LONGEST_ENTRY, end - position):
            data, at = read(position, min(CHUNK, end - position)), 0
        (
            magic, system, flags, method, time, date, crc, packed, size,
            name_size, extra_size, comment_size, attributes, offset,
        ) = _ON_DISK.unpack_from(data, at)  # fmt: skip
        extra_at = at + _ON_DISK.size + name_size
        following = extra_at + extra_size + comment_size
        raw = data[at + _ON_DISK.size : extra_at]
        if magic != b"PK\x01\x02" or following > len(data) or b"\0" in raw:
            raise ValueError("this is no directory entry")
        if _ZIP_64 in (size, packed, offset):
            size, packed, offset = _widened(data[extra_at:][:extra_size], size, packed, offset)
        name = raw.decode("utf-8" if flags & _UTF_8 or raw.isascii() else "cp437")
        yield name, Entry(size, packed, offset, crc, attributes, flags, method, time, date, system)
        position, at = position + following - at, following


def _widened(extra: bytes, *values: int) -> list[int]:
    """Values that overflowed 32 bits lie in the extra field with id 1."""
    at = 0
    while (field := struct.unpack_from("<HH", extra, at))[0] != 1:
        at += 4 + field[1]
    wide = struct.unpack_from(f"<{values.count(_ZIP_64)}Q", extra, at + 4)
    replacements = iter(wide)
    return [next(replacements) if value == _ZIP_64 else value for value in values]
