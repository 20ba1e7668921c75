"""Lines, tables and JSON on the standard streams, with credentials masked."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from jetwheel.errors import Failed
from jetwheel.redact import Redactor, redact

# Names from a stranger's wheel or log must not steer the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def _printable(text: str, stream: Any) -> str:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return _CONTROL.sub("?", redact(text)).encode(encoding, "replace").decode(encoding)


def say(text: str = "") -> None:
    print(_printable(text, sys.stdout), flush=True)


def aside(text: str) -> None:
    """A remark that must not get into the JSON on standard output."""
    print(_printable(text, sys.stderr), file=sys.stderr, flush=True)


def as_json(value: dict[str, Any]) -> None:
    mask = Redactor(os.environ)

    def masked(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: masked(inner) for key, inner in item.items()}
        if isinstance(item, (list, tuple)):
            return [masked(inner) for inner in item]
        return item if item is None or isinstance(item, (bool, int, float)) else mask(str(item))

    print(json.dumps(masked(value), indent=2), flush=True)


def table(rows: Iterable[Sequence[object]], indent: str = "  ") -> None:
    """Aligned columns. Nothing is wrapped or cut, so that paths and hashes can be copied."""
    cells = [[redact(str(cell)) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 48) for column in zip(*cells, strict=True)]
    say("\n".join((indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells))


def failure_text(failure: Failed) -> str:
    return f"error: {failure.cause}" + (f"\nfix: {failure.cure}" if failure.cure else "")


def size(count: float) -> str:
    for unit, scale in (("GB", 1 << 30), ("MB", 1 << 20)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count / 1024:.0f} KB"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours} h {minutes} min"
        if hours
        else f"{minutes} min {seconds} s"
        if minutes
        else f"{seconds} s"
    )
