"""The finished wheels in wheels/, and the best set of them for a board and a Python."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from functools import cached_property
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from jetwheel.errors import Damaged, Refused
from jetwheel.resolve.artifacts import Artifact, newest_first
from jetwheel.targets.releases import TORCH_PACKAGES
from jetwheel.verify.findings import Finding, errors_among
from jetwheel.verify.policy import Policy
from jetwheel.wheel import metadata
from jetwheel.wheel.archive import Archive
from jetwheel.wheel.metadata import WheelName
from jetwheel.wheelhouse.conflicts import find_conflicts
from jetwheel.wheelhouse.inspection import Inspector
from jetwheel.workspace import Workspace, python_tag, wheels_in


@dataclass(frozen=True)
class StoredWheel:
    """A wheel on disk. Its name and its METADATA are read only when they are asked for."""

    path: Path

    @cached_property
    def name(self) -> WheelName:
        return WheelName.parse(self.path.name)

    @property
    def pin(self) -> str:
        return f"{self.name.project}=={self.name.version}"

    @cached_property
    def _headers(self) -> Message:
        with Archive(self.path) as archive:
            return metadata.read_headers(archive, f"{metadata.dist_info_of(archive)}/METADATA")

    @property
    def requires_python(self) -> str:
        return str(self._headers.get("Requires-Python", ""))

    @property
    def requirements(self) -> list[Requirement]:
        found = []
        for line in self._headers.get_all("Requires-Dist", []):
            with suppress(InvalidRequirement):
                found.append(Requirement(str(line)))
        return found

    @property
    def torch_requirements(self) -> list[Requirement]:
        """Its requirements on torch that have no marker."""
        plain = (one for one in self.requirements if not one.marker)
        return [one for one in plain if canonicalize_name(one.name) == "torch"]

    @property
    def needs_torch(self) -> bool:
        return self.name.project in TORCH_PACKAGES[1:] or bool(self.torch_requirements)


@dataclass(frozen=True)
class Choice:
    # One wheel for each project, torch and its libraries first.
    wheels: list[StoredWheel]
    # The wheels that were tried and do not fit, each with the first reason.
    rejected: Mapping[Path, str]
    # The projects of which no wheel fits.
    unmet: list[str]


# A caller's own reason against a wheel that passes `verify`, or None.
Veto = Callable[[StoredWheel], str | None]


def stored_wheels(workspace: Workspace, inspector: Inspector) -> list[Path]:
    """The wheels in this Python's folder, and those elsewhere in wheels/ that its tags allow."""
    paths, folder = wheels_in(workspace.wheels), workspace.wheels_for(inspector.python)
    allowed = {path for path, name in newest_first(paths).items() if inspector.rank(name)}
    return [path for path in paths if path.parent == folder or path in allowed]


def fitting_wheels(inspector: Inspector) -> list[Artifact]:
    """Every wheel in wheels/ that fits by itself, in the order that `choose_wheels` tries them."""
    wheels, _ = best_first(wheels_in(inspector.context.workspace.wheels), inspector)
    paths = [wheel.path for wheel in wheels if inspector.rank(wheel.name)]
    return [inspector.local(path) for path in paths if not errors_of(path, inspector)]


def best_first(
    paths: Sequence[Path], inspector: Inspector
) -> tuple[list[StoredWheel], dict[Path, str]]:
    """The wheels, newest first and then by their tags, and why each other file is no wheel."""
    ranks, misnamed = {}, {}
    for path in paths:
        try:
            is_in_folder = path.parent.name == python_tag(inspector.python)
            ranks[path] = (inspector.rank(WheelName.parse(path.name)), is_in_folder)
        except Damaged as damage:
            misnamed[path] = damage.cause
    names = newest_first(sorted(ranks, key=ranks.__getitem__, reverse=True))
    return [StoredWheel(path) for path in names], misnamed


def errors_of(path: Path, inspector: Inspector) -> list[Finding]:
    """The errors that `verify` finds in a wheel by itself. They are cached."""
    wheel = inspector.local(path)
    policy = Policy(allowed=inspector.waived.get(wheel.project, frozenset()))
    return errors_among(policy.waive(inspector.alone(wheel).findings))


def choose_wheels(paths: Sequence[Path], inspector: Inspector, veto: Veto | None = None) -> Choice:
    """The newest torch that fits, and each other project's newest wheel that fits beside it.

    Without a torch among `paths`, each wheel is judged by itself. Older wheels are read only if the
    newer ones do not fit.
    """
    named, rejected = best_first(paths, inspector)
    by_project: dict[str, list[StoredWheel]] = {}
    for wheel in named:
        by_project.setdefault(wheel.name.project, []).append(wheel)

    def fitting(wheels: Sequence[StoredWheel]) -> Iterator[StoredWheel]:
        for wheel in wheels:
            if errors := errors_of(wheel.path, inspector):
                rejected[wheel.path] = errors[0].message
            elif veto and (reason := veto(wheel)):
                rejected[wheel.path] = reason
            else:
                yield wheel

    waiting = {project: fitting(wheels) for project, wheels in by_project.items()}
    torch = next(waiting.pop("torch", iter(())), None)
    chosen = {"torch": torch} if torch else {}
    # Each round tries one wheel of every project, so that torch is read once for them all.
    while tried := {name: one for name, rest in waiting.items() if (one := next(rest, None))}:
        conflicts = _conflicts_with(torch, tried, inspector) if torch else {}
        for project, wheel in tried.items():
            if project in conflicts:
                rejected[wheel.path] = conflicts[project]
            else:
                chosen[project] = wheel
                del waiting[project]
    order = dict.fromkeys((*TORCH_PACKAGES, *sorted(by_project)))
    wheels = [chosen[project] for project in order if project in chosen]
    return Choice(wheels, rejected, sorted(by_project.keys() - chosen.keys()))


def require_usable(choice: Choice, inspector: Inspector) -> None:
    """Refuse an empty set, and one whose torch does not fit."""
    if choice.wheels and "torch" not in choice.unmet:
        return
    what = "torch wheel" if "torch" in choice.unmet or not choice.rejected else "wheel"
    lines = [f"No {what} fits {inspector.platform.name} with Python {inspector.python}."]
    lines += [f"{path.name}: {reason}" for path, reason in choice.rejected.items()]
    raise Refused(
        "\n".join(lines),
        f"Build one with `jetwheel build --python {inspector.python}`, or give --wheel, or another "
        "--python or --target.",
    )


def _conflicts_with(
    torch: StoredWheel, wheels: Mapping[str, StoredWheel], inspector: Inspector
) -> dict[str, str]:
    """The first reason, for each project whose wheel does not work with this torch."""
    conflicts = {}
    for project, wheel in wheels.items():
        for requirement in wheel.torch_requirements:
            if not requirement.specifier.contains(torch.name.version, prereleases=True):
                conflicts[project] = f"It requires {requirement}, not {torch.pin}."
    rest = {
        name: inspector.local(one.path) for name, one in wheels.items() if name not in conflicts
    }
    facts = inspector.inspect({**rest, "torch": inspector.local(torch.path)})
    findings = [(name, finding) for name in rest for finding in facts[name].findings]
    for project, finding in (*findings, *find_conflicts(facts, None)):
        if finding.level == "error":
            conflicts.setdefault(project, finding.message)
    return conflicts
