"""Which packages a requirements file comes to on the board, in which files, and for whom."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from jetwheel.errors import Failed
from jetwheel.files import read_text, read_toml
from jetwheel.redact import without_credentials
from jetwheel.tools.indexes import own_indexes, with_login
from jetwheel.wheelhouse.artifacts import Artifact, rank, write_links
from jetwheel.wheelhouse.inputs import Inputs, source_of
from jetwheel.wheelhouse.resolver import Resolver, Unsatisfiable

_NAME = r"[A-Za-z0-9][\w.-]*"
_SPEC = r"(?:\[[^\]]*\])?(?:\{[^}]*\})?(?:[<>=!~]\S*)?"
_UNAVAILABLE = (
    (rf"({_NAME}){_SPEC} was not found in the", "No index has a package of this name."),
    (rf"there is no version of ({_NAME}){_SPEC}", "No index has the version that is asked for."),
    (
        rf"(?:Wheels are available|only found wheels) for `({_NAME})`",
        "It has no wheel for {machine} and Python {python}, and no sdist.",
    ),
)
MOST_UNAVAILABLE = 30


@dataclass(frozen=True)
class Package:
    name: str
    version: str | None
    # The packages that need it. The requirements file is among them by its name.
    via: tuple[str, ...]
    wheel: Artifact | None = None
    # What `build --package` would take: an sdist, a repository or a folder, as a URL.
    source: str | None = None
    extras: str = ""
    unavailable: str | None = None
    wrong_hash: str | None = None
    needs_unknown: bool = False
    # Its wheel is from wheels/.
    is_own: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


@dataclass(frozen=True)
class Choices:
    """What jetwheel adds to the user's requirements."""

    own: Sequence[Artifact] = ()
    constraints: tuple[str, ...] = ()
    # Wheels that replace whatever else is asked for under their name, with its extras.
    substitutes: Mapping[str, Artifact] = field(default_factory=dict)


@dataclass(frozen=True)
class _Line:
    """One package of uv's own report."""

    text: str
    via: tuple[str, ...]
    hashes: frozenset[str]


def resolve(inputs: Inputs, resolver: Resolver, choices: Choices, scratch: Path) -> list[Package]:
    """The user's own wheels win wherever the requirements allow them."""
    run = _Run(inputs, resolver, choices, scratch)
    lines = run.around_unavailable()
    newest = {one.wheel_name.project: one for one in sorted(choices.own, key=attrgetter("age"))}
    ours = {_pin(one) for one in choices.own}
    if any(name in lines and _plain(lines[name]) not in ours for name in newest):
        torches = [
            one
            for one in sorted(choices.own, key=attrgetter("age"))
            if one.wheel_name.project == "torch"
        ]
        attempts = [tuple(map(_pin, newest.values())), *((_pin(one),) for one in torches[::-1])]
        for pins in dict.fromkeys(attempts):
            with suppress(Unsatisfiable):
                lines = run.report(pins)
                break
    return [*run.packages(lines), *run.unavailable.values()]


def _pin(wheel: Artifact) -> str:
    return f"{wheel.wheel_name.project}=={wheel.wheel_name.version}"


def _plain(line: _Line) -> str:
    return re.sub(r"\[.*\]", "", line.text)


@dataclass
class _Run:
    inputs: Inputs
    resolver: Resolver
    choices: Choices
    scratch: Path
    unavailable: dict[str, Package] = field(default_factory=dict)
    # Every URL that the user's files name. uv's lock file leaves their logins out.
    urls: list[str] = field(default_factory=list)

    def _compile(self, constraints: Collection[str], *options: str | Path) -> None:
        def written(name: str, lines: Collection[str]) -> str:
            (self.scratch / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
            return (self.scratch / name).as_uri()  # uv splits a path at its spaces

        overrides = [f"{name} ; sys_platform == 'none'" for name in self.unavailable]
        renamed = []
        for name, wheel in self.choices.substitutes.items():
            if name.partition("[")[0] == wheel.wheel_name.project:
                overrides.append(f"{name} @ {wheel.url}")
            else:  # only building it has shown what a folder's project is called
                overrides.append(f"{name} ; sys_platform == 'none'")
                renamed.append(wheel.url)
        arguments = [
            *("--constraints", written("pins.txt", [*self.choices.constraints, *constraints])),
            *("--overrides", written("overrides.txt", overrides)),
        ]
        if renamed:
            written("built.txt", renamed)
            arguments.append(str(self.scratch / "built.txt"))
        if self.choices.own:
            links = write_links(self.scratch / "own.html", self.choices.own).as_uri()
            arguments += ["--find-links", links]
            # A flag would hide the variable.
            for place in filter(None, self.resolver.environ.get("UV_FIND_LINKS", "").split(",")):
                arguments += ["--find-links", place]
        self.resolver.compile(
            (*self.inputs.arguments, *arguments, *options), self.inputs.cwd, self.inputs.variables
        )

    def report(self, constraints: Collection[str] = ()) -> dict[str, _Line]:
        # uv keeps the versions and the hashes that it finds in its output file.
        report = self.scratch / "report.txt"
        kept = [f"-r {self.inputs.pins.as_uri()}"] if self.inputs.pins else []
        report.write_text("\n".join([*kept, *map(_pin, self.choices.own)]), "utf-8")
        style = ("--annotate", "--annotation-style=split", "--no-strip-extras", "--no-header")
        facts = ("--generate-hashes", "--emit-index-url", "--emit-find-links")
        self._compile(constraints, *style, *facts, "--output-file", report)
        text = os.path.expandvars(read_text(report))
        self.urls = re.findall(r"https?://\S+", text)
        return dict(self._lines(text))

    def _lines(self, text: str) -> Iterator[tuple[str, _Line]]:
        for first, rest in re.findall(r"(?m)^(?!--|#)(\S.*?) ?\\?$((?:\n +.*)*)", text):
            askers = re.findall(r"(?m)^ +# (?:via |  )(?!-c |--override )(.+)", rest)
            via = dict.fromkeys(self.inputs.file.name if " " in one else one for one in askers)
            named = re.match(rf"({_NAME})(\[.*\])?(==| @ )", first)
            hashes = frozenset(re.findall(r"--hash=sha256:(\w+)", rest.lower()))
            yield named[1] if named else first, _Line(first, tuple(via), hashes)

    def around_unavailable(self) -> dict[str, _Line]:
        """A package that is not to be had does not keep the others from being judged."""
        while True:
            try:
                return self.report()
            except Unsatisfiable as failure:
                lacking = self._lacking(failure.cause)
                if not lacking or len(self.unavailable) >= MOST_UNAVAILABLE:
                    raise
                self.unavailable[lacking.name] = lacking

    def _lacking(self, said: str) -> Package | None:
        for sign, reason in _UNAVAILABLE:
            for name in map(canonicalize_name, re.findall(sign, said)):
                if name in self.unavailable:
                    continue
                it = rf"(?<![\w.-]){re.escape(name)}(?![\w.-]*\w)"
                askers = re.findall(rf"({_NAME}){_SPEC} depends? on (?:\S+ and )?{it}", said)
                pinned = re.search(
                    rf"(?:requires?|depends? on) (?:\S+ and )?{it}==([\w.+!]*\w)", said
                )
                return Package(
                    name,
                    pinned[1] if pinned else None,
                    tuple(dict.fromkeys(askers)) or (self.inputs.file.name,),
                    unavailable=reason.format(
                        machine=self.resolver.platform.machine, python=self.resolver.python
                    ),
                )
        return None

    def packages(self, lines: Mapping[str, _Line]) -> Iterator[Package]:
        lock = self.scratch / "pylock.toml"
        lock.unlink(missing_ok=True)
        pins = [_plain(line) for line in lines.values() if re.fullmatch(r"\S+==\S+", line.text)]
        pins = [pin for pin in pins if "://" not in pin]
        try:  # uv has just read these pages, and has kept them unless their index forbids it
            self._compile(pins, "--output-file", lock, "--offline")
        except Failed:
            self._compile(pins, "--output-file", lock)
        for entry in read_toml(lock).get("packages", []):
            unnamed = _Line("", (self.inputs.file.name,), frozenset())
            yield self._package(entry, lines.get(entry["name"], unnamed))

    def _with_login(self, url: str) -> str:
        return with_login(url, [*self.urls, *own_indexes(self.resolver.environ)])

    def _package(self, entry: Mapping[str, Any], line: _Line) -> Package:
        def artifact(one: Mapping[str, Any]) -> Artifact:
            found = Artifact.from_lock(one, self.scratch)
            return replace(found, url=self._with_login(found.url))

        name, version = entry["name"], entry.get("version")
        files = [artifact(entry[key]) for key in ("archive", "sdist") if key in entry]
        files += map(artifact, entry.get("wheels", []))
        extras = re.match(rf"{_NAME}(\[.*?\])", line.text)
        package = Package(name, version, line.via, extras=extras[1] if extras else "")
        direct = source_of(entry, self.scratch)
        own = [one for one in self.choices.own if _pin(one) == f"{name}=={version}"]
        if substitute := next(
            (one for one in self.choices.substitutes.values() if one.wheel_name.project == name),
            None,
        ):
            return replace(package, wheel=substitute, is_own=True)
        if own and not direct:
            return replace(package, wheel=max(own, key=attrgetter("age")), is_own=True)

        allowed = [one for one in files if not line.hashes or one.sha256 in (*line.hashes, None)]
        wheel = self._best(allowed)
        source = next((one.hashed_url for one in allowed if one.file_name[-4:] != ".whl"), None)
        if direct and (source or not files):
            source = self._with_login(direct)
        if not wheel and (other := self._best(files) or (None if source else files[0])):
            return replace(
                package,
                wrong_hash=f"{without_credentials(other.file_name)} has the hash {other.sha256}, "
                f"which {self.inputs.file.name} does not list.",
            )
        unknown = not wheel and self.resolver.was_not_asked(name, version)
        return replace(package, wheel=wheel, source=source, needs_unknown=unknown)

    def _best(self, files: Sequence[Artifact]) -> Artifact | None:
        def merit(wheel: Artifact) -> int:
            return rank(wheel.wheel_name, self.resolver.platform, self.resolver.python)

        wheels = [one for one in files if one.file_name.endswith(".whl") and merit(one)]
        return max(wheels, key=lambda one: (merit(one), one.age), default=None)
