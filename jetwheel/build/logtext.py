"""Reads a log as people save it, in constant memory: any encoding, colours, timestamps, CRLF."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from jetwheel.errors import Refused

_LONGEST_LINE = 1 << 16
# Pasting often loses the escape byte, or shows it as ^[ or a symbol.
_COLOURS = re.compile(
    r"(?:\x1b|\^\[|\u241b|\ufffd|\\(?:033|e|x1b))\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"
    r"|\[[0-9;]*m\[K|\[[0-9]{1,2}(?:;[0-9]{1,3})*m"
)
_CLOCK = r"[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)?(?:Z|[+-][0-9]{2}:?[0-9]{2})?"
_STAMP = rf"(?:[0-9]{{4}}[-/][0-9]{{2}}[-/][0-9]{{2}}[T ]|[A-Z][a-z]{{2}} [ 0-9][0-9] )?{_CLOCK}"
_PREFIXES = re.compile(
    rf"^(?:[^\t]{{1,80}}\t[^\t]{{1,80}}\t(?={_STAMP}))?"  # job and step, from `gh run view --log`
    rf"(?:\[{_STAMP}\] ?|{_STAMP}:? (?:\S+ \S+\[[0-9]+\]: )?"
    r"|\[ *[0-9]+\.[0-9]+s?\] |#[0-9]+ [0-9]+\.[0-9]+ |[0-9]+\.[0-9]+ |> |##\[error\])+"
)


def _encoding_of(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = start[::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) // 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8-sig"


def log_lines(path: Path, start: int = 0) -> Iterator[str]:
    try:
        with path.open("rb") as raw:
            if start:
                raw.seek(start)
            stream = (
                io.BufferedReader(gzip.GzipFile(fileobj=raw))
                if raw.peek(2)[:2] == b"\x1f\x8b"
                else raw
            )
            sample = stream.peek(4096)[:4096]
            if sample.startswith((b"PK\x03\x04", b"\x7fELF", b"\x89PNG", b"\xff\xd8\xff", b"%PDF")):
                raise Refused(f"{path} is not a text file.", "Give the build's log as text.")
            text = io.TextIOWrapper(stream, _encoding_of(sample), errors="replace")
            while line := text.readline(_LONGEST_LINE):
                plain = _COLOURS.sub("", line) if "[" in line or "\x1b" in line else line
                yield _PREFIXES.sub("", plain.replace("\0", "").replace("\xa0", " ").rstrip())
    except (EOFError, zlib.error):
        return  # a compressed log that was cut short still has its beginning
    except OSError as error:
        raise Refused(
            f"Cannot read {path}: {error.strerror or error}.", "Give the path of a log file."
        ) from error
