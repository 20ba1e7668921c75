"""What the checks find, and which findings fail a wheel."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

Level = Literal["error", "warning", "info"]


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    message: str
    fix: str | None = None
    # The level that it had before --allow made it a note.
    waived: Level | None = None
    # The apt packages that supply what it is about.
    apt_packages: tuple[str, ...] = ()
    # It says that a package which can use the GPU has no code for one.
    cpu_only: bool = False
    # The libraries or symbols that it is about.
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # A stored finding comes back with a list, and findings must stay hashable.
        object.__setattr__(self, "apt_packages", tuple(self.apt_packages))
        object.__setattr__(self, "names", tuple(self.names))


@dataclass(frozen=True)
class Check:
    """Makes the findings of one check, by the name that reports and --allow use."""

    name: str

    def at(
        self, level: Level, message: str, fix: str | None = None, apt: tuple[str, ...] = ()
    ) -> Finding:
        return Finding(self.name, level, message, fix, apt_packages=apt)

    def error(self, message: str, fix: str | None = None) -> Finding:
        return self.at("error", message, fix)

    def warning(self, message: str, fix: str | None = None, apt: tuple[str, ...] = ()) -> Finding:
        return self.at("warning", message, fix, apt)

    def info(self, message: str, fix: str | None = None, apt: tuple[str, ...] = ()) -> Finding:
        return self.at("info", message, fix, apt)


INTEGRITY = Check("integrity")
VERSION = Check("version")
MACHINE = Check("machine")
PYTHON = Check("python")
GPU_CODE = Check("gpu-code")
LIBRARIES = Check("libraries")
SYMBOLS = Check("symbols")
DISTRIBUTED = Check("distributed")
BOARDS = Check("boards")
RUN = Check("run")


@dataclass
class Verdict:
    file: str
    findings: list[Finding] = field(default_factory=list)
    # The board targets that it fits, when it was judged for several.
    fits: list[str] | None = None
    build_record: dict[str, Any] | None = None
    # Whether warnings fail it too.
    strict: bool = False
    # What it was judged for. Several targets are joined by commas, as `build --target` takes them.
    target: str | None = None
    python: str | None = None
    # False for an installed package whose files are not known.
    judged: bool = True

    @property
    def ok(self) -> bool:
        return not failures_among(self.findings, strict=self.strict)


def failures_among(findings: Iterable[Finding], *, strict: bool) -> list[Finding]:
    levels = ("error", "warning") if strict else ("error",)
    return [finding for finding in findings if finding.level in levels]


def errors_among(findings: Iterable[Finding]) -> list[Finding]:
    return failures_among(findings, strict=False)


def apt_packages_in(findings: Iterable[Finding]) -> list[str]:
    return sorted({name for finding in findings for name in finding.apt_packages})
