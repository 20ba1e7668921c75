"""Empty wheels that answer for the packages which a lock replaces or leaves out.

With them pip finds every requirement met, and has no cause to fetch the real package later.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from jetwheel.files import local_path
from jetwheel.resolve.stubs import Purpose, empty_wheel, version_within
from jetwheel.wheel.versioning import STAND_IN
from jetwheel.wheelhouse.assessment import Assessment
from jetwheel.wheelhouse.assessor import Assessor
from jetwheel.wheelhouse.folder import KEEPER, LockedWheel


@dataclass(frozen=True)
class StandIns:
    wheels: list[LockedWheel]
    # The requirements that an override contradicts, for which pip would refuse the lock.
    unmet: list[str]


def stand_ins_for(found: Assessment, wheels: Sequence[LockedWheel], assessor: Assessor) -> StandIns:
    inputs, locked = assessor.inputs, {wheel.name.project: wheel for wheel in wheels}
    absent = {row.package.name: row.package.version for row in found.rows if row.system}
    absent |= {one.name: None for one in found.set_aside}
    takers = _takers(found, locked, assessor)
    if not (absent or takers or inputs.overrides):
        return StandIns([], [])
    asked = _asked_ranges(found, wheels, inputs.resolver.markers)
    made, unmet = [], []

    def add(name: str, version: str, summary: str, requires: Sequence[str] = ()) -> str:
        wheel = empty_wheel(inputs.resolver.cache, name, version, requires, summary)
        made.append(LockedWheel(local_path(wheel.location), str(wheel.sha256), is_own=False))
        return wheel.pin

    pins = defaultdict(list)
    for name in sorted({*takers, *(absent.keys() & asked.keys())}):
        taker = takers.get(name)
        preferred = locked[taker].name.version.public if taker else absent[name]
        if not (version := version_within(asked.get(name, {}).values(), preferred)):
            unmet.append(f"no version of {name} suits all that need it")
        summary = f"Holds nothing. {taker} is in its place." if taker else "Holds nothing."
        pin = add(name, (version or "0").partition("+")[0] + f"+{STAND_IN}", summary)
        if taker:
            pins[taker].append(pin)
    # A stand-in that required its taker would be installed after it. pip would then remove an
    # earlier, real package of that name last, and with it the files that the two share.
    for taker, kept in pins.items():
        summary = f"Makes `pip check` fail if {taker} is removed or overwritten."
        version = locked[taker].name.version.public
        add(KEEPER + taker, version, summary, [locked[taker].pin, *kept])
    for name in inputs.overrides.keys() & locked.keys():
        for asker, allowed in asked.get(name, {}).items():
            if not allowed.contains(locked[name].name.version, prereleases=True):
                unmet.append(f"{asker} requires {name}{allowed}")
    return StandIns(made, sorted(unmet))


def _takers(
    found: Assessment, locked: Mapping[str, LockedWheel], assessor: Assessor
) -> dict[str, str]:
    """Give the wheel that is in the place of each package, whether or not one asks for it now."""
    known, takers = assessor.grader.rules.known, {}
    for name, wheel in locked.items():
        for other in known.same_files(name):
            if wheel.is_own or wheel.is_prebuilt or known.twin(other) == name:
                takers[other] = name
    takers |= dict(_replaced(found))
    return {name: one for name, one in takers.items() if one in locked and name not in locked}


def _replaced(found: Assessment) -> Iterator[tuple[str, str]]:
    for one in found.set_aside:
        if one.stub and one.stub.purpose is Purpose.REPLACED:
            yield one.name, one.stub.replacement


def _asked_ranges(
    found: Assessment, wheels: Sequence[LockedWheel], markers: Mapping[str, str]
) -> dict[str, dict[str, SpecifierSet]]:
    """Read from the wheels which versions of each package they ask for, by who asks."""
    asked: dict[str, dict[str, SpecifierSet]] = defaultdict(dict)
    for wheel in wheels:
        row = found.row(wheel.name.project)
        extras = ["", *(row.package.extras.strip("[]").split(",") if row else ())]
        for one in wheel.requirements:
            if not one.marker or any(one.marker.evaluate({**markers, "extra": e}) for e in extras):
                ranges = asked[canonicalize_name(one.name)]
                ranges[wheel.pin] = ranges.get(wheel.pin, SpecifierSet()) & one.specifier
    return asked
