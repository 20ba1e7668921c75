"""Works out what installing a wheelhouse would change in an environment. It changes nothing."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from jetwheel.errors import Refused
from jetwheel.remote import agent, staging
from jetwheel.targets.host import Host
from jetwheel.targets.jetpack import marker_environment
from jetwheel.wheel.installed import Environment, system_folders
from jetwheel.wheelhouse.folder import LockedWheel, Wheelhouse

# In site-packages: links to the system's modules that the environment may see.
SYSTEM_FOLDER = "jetwheel-system"


@dataclass(frozen=True)
class Package:
    """An installed one, as `staging.survey` describes it."""

    folder: str
    version: str
    requires: Sequence[str]
    modules: Sequence[str]
    # Of the wheel that it came from, if jetwheel installed it from a wheelhouse.
    sha256: str | None
    wheelhouse: str | None
    is_whole: bool

    @property
    def project(self) -> str:
        return canonicalize_name(self.folder.partition("-")[0])


@dataclass(frozen=True)
class Changes:
    # The wheels that are not installed as they are, and the packages that they replace.
    wheels: Sequence[LockedWheel]
    replaced: Sequence[Package]
    removed: Sequence[Package]
    # What stays, be it the wheelhouse's or not.
    kept: Sequence[Package]
    warnings: Sequence[str]


@dataclass(frozen=True)
class SystemModules:
    """What goes into SYSTEM_FOLDER. `files` tell pip and importlib.metadata their versions."""

    links: dict[str, str]
    files: dict[str, bytes]


def identity(house: Wheelhouse) -> str:
    """Tells apart two projects that share an environment, and survives a move of the folder."""
    assert house.folder
    if not house.requirements:
        return house.folder.name
    return "/".join((house.folder / house.requirements).resolve().parts[-2:])


def plan_changes(house: Wheelhouse, environment: Environment | None, host: Host) -> Changes:
    rows = host.call(staging.survey, str(environment.site)) if environment else []
    installed = [Package(**row) for row in rows]
    locked = {wheel.name.project: wheel for wheel in house.wheels}
    projects = [one.project for one in installed]
    same = [
        one
        for one in installed
        if one.project in locked
        and one.sha256 == locked[one.project].sha256
        and one.is_whole
        and projects.count(one.project) == 1
    ]
    others = [one for one in installed if one.project not in locked]
    markers = marker_environment(house.python, host.machine, host.jetpack)
    removed = _no_longer_wanted(house, others, markers)
    staying = [one for one in others if one not in removed]
    current = {one.project for one in same}
    return Changes(
        [wheel for project, wheel in locked.items() if project not in current],
        [one for one in installed if one.project in locked and one not in same],
        removed,
        same + staying,
        list(_unmet_requirements(staying, locked, markers)),
    )


def _no_longer_wanted(
    house: Wheelhouse, others: Sequence[Package], markers: Mapping[str, str]
) -> list[Package]:
    """What this wheelhouse has dropped and nothing else needs, and what hides the system's."""
    dropped = [one for one in others if one.wheelhouse == identity(house)]
    while True:
        users = [one for one in others if one not in dropped]
        needed = {canonicalize_name(r.name) for one in users for r in _requirements(one, markers)}
        if not needed & {one.project for one in dropped}:
            break
        dropped = [one for one in dropped if one.project not in needed]
    supplied = {module for one in house.from_system for module in one.modules}
    return [one for one in others if one in dropped or supplied & set(one.modules)]


def _requirements(package: Package, markers: Mapping[str, str]) -> Iterator[Requirement]:
    for line in package.requires:
        with suppress(InvalidRequirement):
            requirement = Requirement(line)
            if not requirement.marker or requirement.marker.evaluate({**markers, "extra": ""}):
                yield requirement


def _unmet_requirements(
    staying: Sequence[Package], locked: Mapping[str, LockedWheel], markers: Mapping[str, str]
) -> Iterator[str]:
    for package in staying:
        for requirement in _requirements(package, markers):
            wheel = locked.get(canonicalize_name(requirement.name))
            if wheel and not requirement.specifier.contains(wheel.name.version, prereleases=True):
                yield (
                    f"{package.project}, which is not in the wheelhouse, requires "
                    f"{requirement.name}{requirement.specifier}, and gets {wheel.pin}."
                )


def find_system_modules(house: Wheelhouse, base: Environment, host: Host) -> SystemModules:
    """Only the modules that the wheelhouse names, so that no other system package shows."""
    found = SystemModules({}, {})
    folders = system_folders(base, host) if house.from_system else []
    lacking, stand_ins = [], {wheel.name.project for wheel in house.wheels}
    for package in house.from_system:
        paths = [path for name in package.modules for path in _module_files(name, folders, host)]
        if not paths:
            lacking.append(package)
            continue
        found.links.update({path.name: str(path) for path in paths})
        if canonicalize_name(package.name) in stand_ins:  # which already gives its version
            continue
        for info in map(PurePosixPath, host.call(agent.find, str(paths[0].parent), "*.*-info")):
            name, _, version = info.stem.partition("-")
            if version and canonicalize_name(name) == canonicalize_name(package.name):
                version = version.partition("-")[0]
                text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
                found.files[f"{name}-{version}.dist-info/METADATA"] = text.encode()
    if lacking:
        apt = " ".join(dict.fromkeys(name for one in lacking for name in one.apt))
        raise Refused(
            f"The wheelhouse takes {', '.join(one.name for one in lacking)} from the system, and "
            f"the system's Python {base.version} has no such module.",
            f"On the board, run: sudo apt-get install {apt}" if apt else "Install it there first.",
        )
    return found


def _module_files(module: str, folders: Sequence[str], host: Host) -> list[PurePosixPath]:
    top = module.partition(".")[0]
    for folder in folders if top.isidentifier() else ():
        paths = map(PurePosixPath, host.call(agent.find, folder, f"{top}*"))
        if own := [p for p in paths if re.fullmatch(rf"{top}(\.py|(\.[\w-]+)?\.so)?", p.name)]:
            return own
    return []
