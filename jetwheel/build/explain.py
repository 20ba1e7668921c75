"""Finds the first real error in a build log and, if it is a known one, its cause and cure."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from pathlib import Path

from jetwheel.build.logtext import log_lines
from jetwheel.files import read_toml

OUT_OF_MEMORY = "out-of-memory"
_LINES_BEFORE, _LINES_AFTER, _LONGEST_SHOWN = 6, 24, 500

_ERROR = re.compile(
    r"(?:^|\s)\S+(?::[0-9]+(?::[0-9]+)?|\([0-9]+\)): "
    r"(?:fatal |catastrophic |internal compiler )?error\b(?: #[\w-]+)?:"
    r"|^\s*\S*(?:\+\+|cc|cc1|cc1plus|clang|ld(?:\.\w+)?|ccache|git|ninja)(?:-[0-9]+)?: "
    r"(?:fatal |internal compiler )?error:"
    r"|^\s*(?:nvcc|ptxas|nvlink|fatbinary)\b.*\b(?:fatal|error) +:"
    r"|^\s*CMake Error\b"
    r"|: undefined reference to |\bld(?:\.\w+)?: cannot find "
    r"|^\s*(?:\w+\.)*(?:\w+Error|Exception)(?::|$)"
    r"|^\s*(?:error|ERROR|fatal|FATAL|E):? \S|^\s*\u00d7 "
)
# These only report that something else failed, so a real error elsewhere comes first.
_ECHO = re.compile(
    r"^\s*FAILED: |ninja: build stopped|make(?:\[[0-9]+\])?: \*\*\*|ld returned [0-9]+ exit status"
    r"|CalledProcessError|subprocess-exited-with-error|Backend subprocess exited"
    r"|did not run successfully"
    r"|Failed (?:building|to build)|Error compiling objects for extension|Configuring incomplete"
    r"|error: command .* failed|Process completed with exit code"
)
_HARMLESS = re.compile(
    r"^\s*(?:-- |\$ |\[[0-9]+/[0-9]+\] |\[ *[0-9]+%\] |[0-9]* +\| |copying |adding |WARNING)"
    r"|: (?:warning|note)\b"
    r"|fatal: (?:not a git repository|No names found|no tag exactly|No tags can)"
    r"|pip's dependency resolver does not currently"
)
# Most lines hold none of these, which spares them the patterns above.
_WORTH_A_LOOK = re.compile(
    r"rror|RROR|atal|FATAL|ail|FAILED|illed|xception|\*\*\*|not |No |und|memory"
    r"|stopped|exit|signal|SIGKILL|quota|reloc|incomplete|\u00d7|E: "
)
_STEP = re.compile(r"\s*(?:\[([0-9]+)/([0-9]+)\]|\[ *([0-9]+)%\]) ")
_NEW_TOPIC = re.compile(
    r"\s*(?:\[[0-9]+/[0-9]+\] |\[ *[0-9]+%\] |FAILED: |\$ |CMake (?:Warning|Error)|-- )"
)
_SUCCESS = re.compile(r"\s*Successfully (?:built|installed) ")
# Our own log of a compile: what came before this line was mended or retried.
_NEW_ATTEMPT = re.compile(r"\$ .* -m build ")


@dataclass(frozen=True)
class Explanation:
    first_error: str | None = None
    line_number: int | None = None
    kind: str | None = None
    cause: str | None = None
    fix: str | None = None

    def summary(self) -> str:
        error = (
            f"First error: {self.first_error}" if self.first_error else "The log holds no error."
        )
        unknown = "\nThis failure is not one that jetwheel knows." if self.first_error else ""
        return error + (f"\nCause: {self.cause}" if self.cause else unknown)


@dataclass(frozen=True)
class _Known:
    kind: str
    line: re.Pattern[str] | None
    match: re.Pattern[str]
    cause: str
    fix: str


@cache
def _knowledge() -> tuple[tuple[_Known, ...], Explanation]:
    table = read_toml(Path(__file__).with_name("failures.toml"))
    rows = tuple(
        _Known(
            row["kind"],
            re.compile(row["line"]) if "line" in row else None,
            re.compile(row.get("match") or row["line"], re.MULTILINE),
            row["cause"],
            row["fix"],
        )
        for row in table["failure"]
    )
    return rows, Explanation(kind="cut-short", **table["cut_short"])


def explain_log(path: Path, start: int = 0) -> Explanation:
    return explain(log_lines(path, start))


def explain(lines: Iterable[str]) -> Explanation:
    known, cut_short = _knowledge()
    numbered: Iterator[tuple[int, str]] = enumerate(lines, 1)
    before: deque[str] = deque(maxlen=_LINES_BEFORE)
    found = echo = None
    unfinished = False
    while entry := next(numbered, None):
        number, line = entry
        if _NEW_ATTEMPT.match(line) or _SUCCESS.match(line):
            if _NEW_ATTEMPT.match(line) or not found or found.kind == OUT_OF_MEMORY:
                found = echo = None
            unfinished = False
        elif step := _STEP.match(line):
            unfinished = step[1] != step[2] if step[1] else step[3] != "100"
            before.clear()
        elif not found and _WORTH_A_LOOK.search(line) and not _HARMLESS.search(line):
            named = any(row.line and row.line.search(line.strip()) for row in known)
            if not named and _ECHO.search(line):
                echo = echo or Explanation(line.strip()[:_LONGEST_SHOWN], number)
            elif named or _ERROR.search(line):
                ahead = list(islice(numbered, _LINES_AFTER))
                found = _explain_error(number, line, list(before), [text for _, text in ahead])
                numbered = chain(ahead, numbered)
        before.append(line)
    return found or echo or (cut_short if unfinished else Explanation())


def _explain_error(number: int, line: str, before: list[str], ahead: list[str]) -> Explanation:
    """Judge an error by its own message. A later error must not lend it a cause."""
    own = []
    for text in ahead:
        if _NEW_TOPIC.match(text) or (_ERROR.search(text) and not _ECHO.search(text)):
            break
        own.append(text.strip())
    shown = line.strip()
    if shown.startswith("CMake Error") and shown.endswith(":"):
        shown = " ".join([shown, *filter(None, own[:4])]).partition(" Call Stack")[0]
    # pip and linkers give the reason first and the verdict last.
    reasons = [text for text in before if re.search(r"Retrying|Caused by|cause:", text)]
    message = "\n".join([line.strip(), *own, *reasons])
    row = next((row for row in _knowledge()[0] if row.match.search(message)), None)
    if not row:
        return Explanation(shown[:_LONGEST_SHOWN], number)
    return Explanation(shown[:_LONGEST_SHOWN], number, row.kind, row.cause, row.fix)
