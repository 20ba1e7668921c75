"""Plans a project for a board: decides, step by step, what to ask of the resolver."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from jetwheel import logger
from jetwheel.resolve import resolution
from jetwheel.resolve.project import allowed_python, offered_parts
from jetwheel.resolve.selection import Choices, Package
from jetwheel.resolve.stubs import Purpose
from jetwheel.resolve.uv import Lack
from jetwheel.targets.releases import TORCH_PACKAGES
from jetwheel.verify.platform import Platform
from jetwheel.wheelhouse import replacing, versions
from jetwheel.wheelhouse.assessment import Assessment, Row
from jetwheel.wheelhouse.assessor import Assessor
from jetwheel.wheelhouse.draft import Draft
from jetwheel.wheelhouse.rules import setting
from jetwheel.words import some

_MOST_HELD_BACK = 5


def project_python(file: Path, python: str, platform: Platform, *, is_asked: bool) -> str:
    """Give the Python to plan for, and say so if the project rules out the usual one."""
    allowed = allowed_python(file, python, platform.jetpack, is_asked=is_asked)
    if allowed != python:
        logger.note(f"{file.name} does not allow Python {python}, so the board needs {allowed}.")
    return allowed


def plan_project(assessor: Assessor, choices: Choices, torch_ref: str | None = None) -> Assessment:
    """Give the verdicts on the set that `verify`, `plan` and `build` all work with."""
    # A prebuilt wheel is looked for only where the finished plan still needs a build.
    return assessor.prebuilt.fill_in(lambda tried: _plan(assessor, tried, torch_ref), choices)


def _plan(assessor: Assessor, choices: Choices, torch_ref: str | None) -> Assessment:
    draft = replacing.apply_overrides(Draft(assessor, choices))
    # These need only names and versions, so they come before any wheel is downloaded.
    draft = replacing.leave_to_system(draft)
    draft = replacing.take_cuda_variants(draft)
    draft = replacing.keep_one_of_a_kind(draft)
    as_asked = draft

    draft = versions.choose_torch(draft, torch_ref)
    draft = replacing.keep_the_gpu(draft)
    draft = versions.take_numpy_1(draft)
    draft = versions.take_what_fits(draft)
    draft = versions.stay_within_recipes(draft)
    # Another release may have brought other packages.
    draft = replacing.keep_one_of_a_kind(replacing.leave_to_system(draft))

    notes = [
        *_left_out(draft),
        *draft.notes,
        *_held_back(as_asked, draft),
        *_system_versions(draft),
    ]
    notes += [*_idle_overrides(draft, as_asked), *_parts_not_taken(draft)]
    rows = tuple(_with_hint(draft, row) for row in draft.found.rows)
    return replace(draft.found, rows=rows, notes=tuple(dict.fromkeys(notes)))


def _with_hint(draft: Draft, row: Row) -> Row:
    package, system = row.package, draft.rules.known.system(row.package.name)
    hint = None if row.is_usable else draft.hints.get(package.name)
    hides = system and system.lost and row.is_usable and not (package.is_own or package.is_prebuilt)
    if system and hides and draft.rules.target.jetpack:
        cure = setting(package.name, 'use = "system"')
        hint = f"It hides {system.title}, and so loses {system.lost}. To keep that, set {cure}."
    return replace(row, hint=hint)


def _left_out(draft: Draft) -> Iterator[str]:
    for one in draft.found.set_aside:
        if one.stub and one.stub.purpose is Purpose.LEFT_OUT:
            yield f"{one.name} is left out by your override. It is asked for by {some(one.via)}."


def _held_back(draft: Draft, final: Draft) -> Iterator[str]:
    """Say why a package that the file names is in a much older release than the file allows."""
    inputs = draft.assessor.inputs
    if inputs.locked or inputs.only_links or inputs.requires_hashes:
        return
    behind = []
    for name, newest in resolution.newest_alone(inputs).items():
        package = draft.packages.get(name)
        if not package or package.stub or package.is_own or name in TORCH_PACKAGES:
            continue
        is_ours = draft.rules.known.facts(name).cuda
        if (
            not is_ours
            and Version(package.version or newest).release[:2] < Version(newest).release[:2]
        ):
            behind.append((package, newest))
    for package, newest in behind[:_MOST_HELD_BACK]:
        if reason := _why_not(draft, package, newest):
            taken = final.packages.get(package.name, package)
            yield f"{taken} is taken, and not {newest}: {reason}"


def _why_not(draft: Draft, package: Package, newest: str) -> str | None:
    inputs, name = draft.assessor.inputs, package.name
    others = [one for one in draft.packages.values() if one.name != name]
    failure = resolution.conflict(inputs, draft.choices, others, f"{name}=={newest}")
    if not failure or failure.needed_python:
        return None
    demands = {one.name: one for one in reversed(failure.demands) if one.asker}
    if lacking := next(iter(failure.lacking), None):
        wanted = lacking.name + (demands[lacking.name].versions if lacking.name in demands else "")
        lack = "has no wheel for this board" if lacking.lack is Lack.FILES else "no index has"
        without = "" if lacking.name in TORCH_PACKAGES else 'use = "nothing", or '
        ways = setting(lacking.name, f"{without}use to another release,")
        return f"that needs {wanted}, which {lack}. To get it, set {ways}."
    if name in demands:
        return f"{draft.in_words(demands[name])}."
    own = next((one for one in failure.demands if one.asker == name), None)
    return f"that needs {own.name}{own.versions}, which the project rules out." if own else None


def _system_versions(draft: Draft) -> Iterator[str]:
    """Say so if the project asks for another release than the board has."""
    for row in draft.found.rows:
        name, version = row.package.name, row.package.version
        if row.system and version and (demand := draft.objection(name, version)):
            yield f"The board has {row.system.title} {version}, although {draft.in_words(demand)}."


def _idle_overrides(draft: Draft, as_asked: Draft) -> Iterator[str]:
    present = {*draft.packages, *as_asked.packages}
    for name in draft.rules.overrides:
        if not present.intersection((name, *draft.rules.known.same_files(name))):
            yield f"[overrides.{name}] does nothing, since the project does not need that package."


def _parts_not_taken(draft: Draft) -> Iterator[str]:
    inputs = draft.assessor.inputs
    offered, taken = offered_parts(inputs.file), inputs.parts
    if offered.extras and not taken.extras:
        yield f"No extra is taken. --extra can add {some(offered.extras, 8)}."
    if offered.groups and not taken.groups and not inputs.only_links:
        yield f"No dependency group is taken. --group can add {some(offered.groups, 8)}."
