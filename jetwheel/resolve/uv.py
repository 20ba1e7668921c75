"""Runs uv against a set of indexes, and reads its messages."""

import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from jetwheel import process
from jetwheel.download import is_remote, peek
from jetwheel.errors import Failed, Refused
from jetwheel.indexes import BEST_MATCH, Indexes, is_offline, shown
from jetwheel.redact import without_login
from jetwheel.resolve import NAME

FETCH_FIRST = "Run `jetwheel fetch` with the same flags while online, or give --packages FOLDER."
_SPEC = r"(?:\[[^\]]*\])?(?:\{[^}]*\})?(?:[<>=!~]\S*)?"
_REFUSAL = r"\b(401) Unauthorized|\b(403) Forbidden|Missing credentials"
_LOGIN_PAGE = re.compile(rb"<form|password|\b(log|sign)[ -]?(in|on)\b", re.I)
_GIVE_LOGIN = (
    "Check the index's login. It goes in ~/.netrc, in uv's UV_INDEX_NAME_PASSWORD, or in the URL, "
    "where a requirements file may have ${VARIABLE}."
)


class NeedsLogin(Failed):
    """An index has refused to answer. No other index may stand in for it."""


class Lack(Enum):
    PACKAGE = auto()
    VERSION = auto()
    FILES = auto()
    # Offline, uv's cache does not know it.
    NOT_FETCHED = auto()


_LACKS = {
    Lack.PACKAGE: rf"({NAME}){_SPEC} was not found in the|there are no versions of ({NAME})",
    Lack.VERSION: rf"there is no version of ({NAME})",
    Lack.FILES: rf"(?:Wheels are available|only found wheels) for `({NAME})`",
}


@dataclass(frozen=True)
class Lacking:
    """A package that the indexes do not have as it is asked for."""

    name: str
    lack: Lack
    version: str | None
    needed_by: tuple[str, ...]


@dataclass(frozen=True)
class Demand:
    """One package's requirement on another. `asker` is None for the user's own file."""

    asker: str | None
    name: str
    versions: str


class Unsatisfiable(Refused):
    """No choice of versions meets the requirements."""

    @property
    def demands(self) -> list[Demand]:
        """The requirements that uv names, in its order."""
        marker = r"(?:\[[^\]]*\])?(?:\{[^}]*\})?"
        wanted = rf"({NAME}){marker}([<>=!~][<>=!~,\w.+*]*[\w*])?"
        asks = rf"(?:({NAME}){_SPEC} depends? on|you require|project (?:depends on|requires))"
        found = []
        for one in re.finditer(
            rf"{asks} {wanted}(?: and {wanted}(?![\w.=<>]| depend))?", self.cause
        ):
            asker = None if one[1] in (None, "project") else one[1]
            pairs = (one.group(2, 3), one.group(4, 5))
            found += [Demand(asker, name, versions) for name, versions in pairs if versions]
        return found

    @property
    def lacking(self) -> list[Lacking]:
        return [
            self._lacking(canonicalize_name(found[found.lastindex or 0]), lack)
            for lack, sign in _LACKS.items()
            for found in re.finditer(sign, self.cause)
        ]

    def _lacking(self, name: str, lack: Lack) -> Lacking:
        it = rf"(?:\S+ and )?(?<![\w.-]){re.escape(name)}(?![\w.-]*\w)"
        askers = re.findall(rf"({NAME}){_SPEC} depends? on {it}", self.cause)
        pinned = re.search(rf"(?:requires?|depends? on) {it}==([\w.+!]*\w)", self.cause)
        return Lacking(name, lack, pinned[1] if pinned else None, tuple(dict.fromkeys(askers)))

    @property
    def yanked_pins(self) -> list[str]:
        """The yanked releases that a package needs exactly."""
        yanked = re.findall(rf"({NAME}==[\w.+!]*\w) was yanked", self.cause)
        return [pin for pin in yanked if re.search(rf"depends? on {re.escape(pin)}", self.cause)]

    @property
    def needed_python(self) -> str | None:
        found = re.search(r"does not satisfy Python(\S+)", self.cause)
        return found[1].rstrip(",") if found else None

    @property
    def lacks_files(self) -> bool:
        return bool(re.search(r"has no (usable )?wheels|no source distribution", self.cause))


class NotFetched(Unsatisfiable):
    """uv is offline, and lacks something that it would have to download."""


class WrongName(Refused):
    """A project's metadata has another name than it was asked for by."""

    def __init__(self, said: str, stated: str, asked: str) -> None:
        super().__init__(said, "Correct that line or file.")
        self.stated, self.asked = stated, asked


def never(name: str) -> str:
    """An override that keeps a package out, with all that only it needs."""
    return f"{name} ; sys_platform == 'none'"


def program() -> str:
    from uv import find_uv_bin

    return find_uv_bin()


def run(
    arguments: Sequence[str | Path],
    indexes: Indexes,
    environ: Mapping[str, str],
    *,
    cwd: Path | None = None,
    log: process.Log | None = None,
    is_first: bool = True,
) -> None:
    """Run a command of uv that may ask indexes. A failure is raised as its kind of error.

    Only the first of a run's questions refreshes uv's cache and checks the indexes' logins.
    """
    is_online = not is_offline(environ)
    # With pip's meaning uv passes over an index that refuses it, and takes a namesake elsewhere.
    if is_online and is_first and indexes.strategy == BEST_MATCH:
        require_logins(indexes, environ, lenient=True)
    said = _error_output(arguments, indexes, environ, cwd, log, refresh=is_first)
    if said is None:
        return
    failure = _failure(said, is_online)
    may_hide_login = indexes.strategy != BEST_MATCH and not isinstance(failure, NeedsLogin)
    if is_online and is_first and may_hide_login:
        require_logins(indexes, environ, lenient=True)
    raise failure


def _error_output(
    arguments: Sequence[str | Path],
    indexes: Indexes,
    environ: Mapping[str, str],
    cwd: Path | None = None,
    log: process.Log | None = None,
    *,
    refresh: bool = True,
) -> str | None:
    """What uv says if it fails."""
    options = ["--no-progress", *indexes.uv_arguments()]
    if refresh and not is_offline(environ):
        options.append("--refresh")  # a page, or a file without a hash, may have changed
    end = arguments.index("--") if "--" in arguments else len(arguments)
    outcome = process.run(
        (program(), *arguments[:end], *options, *arguments[end:]),
        cwd=cwd,
        env=indexes.uv_environ(environ) | {"NO_COLOR": "1", "UV_NO_WRAP": "1"},
        log=log,
    )
    if outcome.ok:
        return None
    said = "\n".join(filter(str.strip, outcome.tail))
    return re.split(r"(?m)^error: ", said, maxsplit=1)[-1]


def _failure(said: str, is_online: bool) -> Failed:
    if re.search(_REFUSAL, said):
        return NeedsLogin(said, _GIVE_LOGIN)
    if not is_online and re.search(r"network was disabled|connectivity is disabled", said):
        return NotFetched(said, FETCH_FIRST)
    if wrong := re.search(r"name `(\S+)` does not match given name `(\S+)`", said):
        return WrongName(said, wrong[1], wrong[2])
    if re.search(r"[Hh]ash mismatch", said):
        return Failed(said, "If the file has changed on purpose, correct its hash.")
    if re.search(r"Failed to (fetch|download)|Request failed", said):
        return Failed(said, "Check the network and that address.")
    # Of a long explanation only the end is kept.
    if said.startswith("No solution found") or "we can conclude that" in said:
        return Unsatisfiable(said, "Loosen or remove one of those requirements.")
    return Refused(said, "Correct that line or file.")


def require_logins(indexes: Indexes, environ: Mapping[str, str], *, lenient: bool = False) -> None:
    """Ask each index by itself for one package, and stop at one that wants a login.

    An index in an S3 bucket answers 403 for whatever it lacks. `lenient` allows that of an extra
    index for which no login is given.
    """
    for url in filter(is_remote, indexes.searched):
        said = _probe(indexes.only(url), environ)
        may_forbid = lenient and url != indexes.main and url == without_login(url)
        refusal = re.search(_REFUSAL, said)
        if refusal and not (refusal[2] and may_forbid):
            raise NeedsLogin(f"The index {shown(url)} needs a login ({refusal[0]}).", _GIVE_LOGIN)
        if re.search(r"no versions of|unexpected HTML", said) and _shows_login_page(
            url, indexes.cert
        ):
            cause = f"The index {shown(url)} needs a login: it answers with a login page."
            raise NeedsLogin(cause, _GIVE_LOGIN)


def _probe(indexes: Indexes, environ: Mapping[str, str]) -> str:
    with tempfile.TemporaryDirectory() as temporary:
        wanted = Path(temporary, "probe.txt")
        wanted.write_text("pip")
        command = ("pip", "compile", wanted, "--quiet", "--no-deps", "--no-build", "--no-cache")
        plain = {**environ, "UV_HTTP_RETRIES": "0"}
        plain.pop("UV_CONSTRAINT", None)
        return _error_output((*command, "--python", sys.executable), indexes, plain) or ""


def _shows_login_page(index: str, cert: str | None) -> bool:
    """uv takes such a page for a list of no files, which some indexes really send."""
    parts = urlsplit(without_login(index))
    url = parts._replace(path=f"{parts.path.rstrip('/')}/pip/").geturl()
    return bool(_LOGIN_PAGE.search(peek(url, cert)))
