"""The planner's steps that choose another release or file than the newest."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from packaging.version import Version

from jetwheel.resolve.selection import Package
from jetwheel.targets import releases
from jetwheel.targets.releases import TORCH_PACKAGES
from jetwheel.verify.findings import errors_among
from jetwheel.wheel.versioning import version_of_tag
from jetwheel.wheelhouse.assessment import Row, Status
from jetwheel.wheelhouse.conflicts import NUMPY
from jetwheel.wheelhouse.draft import Draft
from jetwheel.wheelhouse.inspection import SERVER_CUDA
from jetwheel.wheelhouse.replacing import MOST_RELEASES
from jetwheel.wheelhouse.rules import KNOWN_FAULT, setting
from jetwheel.words import some


def choose_torch(draft: Draft, ref: str | None) -> Draft:
    """If the newest torch does not fit, take a release that does, or else the one to build."""
    row = draft.found.row("torch")
    if not row or row.status is not Status.BUILD or row.package.is_direct:
        return draft
    if ref:
        if not (release := version_of_tag(ref)):
            return draft
        return replace(draft, choices=draft.choices.constrained(f"torch=={release}"))
    had_own = any(wheel.project == "torch" for wheel in draft.found.outdated)
    if not had_own and (fitting := _with_fitting_torch(draft, row)):
        return fitting
    return _with_hint_at_public(_with_torch_to_build(draft))


def _with_torch(draft: Draft, wanted: str, keeping: Collection[str] = ()) -> Draft | None:
    """Take that torch, and its libraries at once, which spares uv a walk through their releases."""
    torch = replace(draft.packages["torch"], version=wanted.removesuffix(".*"))
    pairs = draft.assessor.pairs_for(draft.packages.values(), torch) if "*" not in wanted else []
    choices = draft.choices.constrained(f"torch=={wanted}", *pairs)
    trial = draft.tried(choices, keeping=[name for name in keeping if name not in TORCH_PACKAGES])
    return trial if trial and "torch" in trial.packages else None


def _with_fitting_torch(draft: Draft, row: Row) -> Draft | None:
    """The table knows which of PyPI's releases fit. Another index's are tried one by one."""
    for release in _public_releases(draft):
        # An older release that lacks a newer one's upper bound on torch does not work any better.
        is_newer = release > Version(row.package.version or "0")
        keeping = row.package.via if is_newer else ()
        trial = _with_torch(draft, f"{release.major}.{release.minor}.*", keeping)
        if trial and (chosen := trial.found.row("torch")) and chosen.is_usable:
            return _noted_older(draft, trial, row)
    brings_cuda = any(SERVER_CUDA.fullmatch(name) for name in draft.packages)
    return None if brings_cuda or row.is_cpu_only else _older_release(draft, row)


def _public_releases(draft: Draft) -> list[Version]:
    target, python = draft.rules.target, draft.assessor.inspector.python
    fitting = releases.public_releases(target, python) if target.jetpack else []
    return [row.version for row in reversed(fitting)]


def _with_torch_to_build(draft: Draft) -> Draft:
    """Take this JetPack's default release, or the next one that the project's packages allow."""
    jetpack, python = draft.rules.target.jetpack, draft.assessor.inspector.python
    newest = draft.packages["torch"].version
    if not jetpack or not newest:
        return draft
    usual = Version(releases.default_ref(python, jetpack.cuda))
    buildable = [
        row.version
        for row in releases.releases()
        if python in row.pythons and row.oldest_cuda <= jetpack.cuda
    ]
    later = [one for one in buildable if usual < one <= Version(newest)]
    named_askers = [name for name in draft.roots if name in draft.packages["torch"].via]
    for release in (usual, *later):
        if release == Version(Version(newest).public):
            return draft
        if trial := _with_torch(draft, str(release), named_askers):
            return trial
    # The packages as they are need a torch that this CUDA cannot build, so they must be older.
    if not any(one.release[:2] == Version(newest).release[:2] for one in buildable):
        for release in (*reversed(later), usual):
            if trial := _with_torch(draft, str(release)):
                said = f"jetwheel does not build torch {newest} with CUDA {jetpack.cuda}"
                return trial.noted(f"{said}, so {_taken(draft, trial, 'torch')}")
    return draft


def _with_hint_at_public(draft: Draft) -> Draft:
    """Name the pin that costs a build of torch, where a public one fits."""
    public = _public_releases(draft)
    if public and (demand := draft.objection("torch", str(public[0]))):
        cure = setting("torch", f'use = "torch=={public[0]}"')
        said = f"The public torch {public[0]} fits, but {draft.in_words(demand)}."
        return draft.hinted("torch", f"{said} To spare hours, loosen that, or set {cure}.")
    return draft


def take_numpy_1(draft: Draft) -> Draft:
    """Take numpy<2 if a wheel or JetPack's cv2 is compiled for it, and the project allows it."""
    rows = draft.found.rows
    names = [r.package.name for r in rows if NUMPY in (e.check for e in r.errors)]
    names += [r.system.title for r in rows if r.system and "cv2" in r.system.modules]
    numpy = draft.packages.get("numpy")
    if not names or not numpy or not numpy.version or Version(numpy.version).major < 2:
        return draft
    said = f"NumPy 1 is needed by {some(names)}"
    if trial := draft.tried(draft.choices.constrained("numpy<2")):
        return trial.noted(f"{said}, so numpy<2 is taken.")
    return draft.noted(f"{said}, but the project does not allow numpy<2.")


def take_what_fits(draft: Draft) -> Draft:
    """Before a package is built or given up, try its other files and the releases before it."""
    for name in [row.package.name for row in draft.found.rows if row.package.name != "torch"]:
        row = draft.found.row(name)
        if row and _is_worth_trying(draft, row):
            if trial := _another_file(draft, draft, row.package):
                file = trial.packages[name].wheel
                assert file
                draft = trial.noted(f"{file.file_name} is taken. {_against(row)}")
            else:
                draft = _older_release(draft, row) or draft
    return draft


def stay_within_recipes(draft: Draft) -> Draft:
    """For a package that must be built, take a release that its recipe is for."""
    for package in [row.package for row in draft.found.rows if row.status is Status.CANNOT]:
        allowed = draft.rules.recipe(package.name).releases
        if package.version and not allowed.contains(package.version, prereleases=True):
            trial = draft.tried(draft.choices.constrained(f"{package.name}{allowed}"))
            if trial and (row := trial.found.row(package.name)) and row.status is not Status.CANNOT:
                said = f"Its recipe is not for {package.version}."
                draft = trial.noted(f"{_taken(draft, trial, package.name)} {said}")
    return draft


def _is_worth_trying(draft: Draft, row: Row) -> bool:
    package, torch = row.package, draft.found.row("torch")
    has_fault = any(one.check == KNOWN_FAULT and not one.waived for one in row.verdict.findings)
    if not (row.errors or has_fault) or row.drops_out or row.lacks_needed_gpu:
        return False
    if package.is_own or package.is_direct or package.stub or package.lack or package.wrong_hash:
        return False
    if SERVER_CUDA.fullmatch(package.name) or "download" in (one.check for one in row.errors):
        return False
    # No public wheel is made for a torch that is yet to be built.
    is_extension = row.links_torch or draft.rules.known.gpu(package.name)
    is_on_new_torch = torch and torch.status is Status.BUILD and package.name in torch.package.via
    return not (is_extension and is_on_new_torch)


def _another_file(before: Draft, draft: Draft, package: Package) -> Draft | None:
    passed = [package.wheel] if package.wheel else []
    for wheel in package.other_wheels[:MOST_RELEASES]:
        if not errors_among(draft.assessor.inspector.alone(wheel).findings):
            names = (*draft.choices.passed_over, *(one.file_name for one in passed))
            trial = draft.tried(replace(draft.choices, passed_over=names))
            if trial and _is_better(before, trial, package.name):
                return trial
        passed.append(wheel)
    return None


def _is_better(draft: Draft, trial: Draft, name: str) -> bool:
    """A release without the GPU code, or with a known fault, is no way round a build."""
    before, after = draft.found.row(name), trial.found.row(name)
    if not before or not after or not draft.is_mended_by(trial, name):
        return False
    has_fault = any(one.check == KNOWN_FAULT for one in after.verdict.findings)
    return not has_fault and (before.is_cpu_only or not after.is_cpu_only)


def _older_release(draft: Draft, row: Row) -> Draft | None:
    name, inspector = row.package.name, draft.assessor.inspector
    for trial in _releases_before(draft, row.package):
        package = trial.packages[name]
        if not package.wheel:
            continue
        # The whole set is judged only once this wheel passes by itself.
        passes = not errors_among(inspector.alone(package.wheel).findings)
        if passes and _is_better(draft, trial, name):
            return _noted_older(draft, trial, row)
        if other := _another_file(draft, trial, package):
            return _noted_older(draft, other, row)
    return None


def _releases_before(draft: Draft, package: Package) -> Iterator[Draft]:
    """Yield drafts with the next few older releases. A lock's or a line's pin leaves none."""
    name, version = package.name, package.version
    lines = [line for line in draft.assessor.inputs.lines if line.name == name]
    if any(
        one.operator == "==" and "*" not in one.version for line in lines for one in line.specifier
    ):
        return
    # To spare the build of an sdist, which is mostly short, no other package is made older.
    keeping = () if package.wheel else package.via
    if not package.wheel:
        any_wheel = draft.tried(replace(draft.choices, only_wheels=(name,)), keeping=keeping)
        if not any_wheel:
            return
    for _ in range(MOST_RELEASES - 1):
        choices = draft.choices.constrained(f"{name}<{Version(version or '0').public}")
        if not (trial := draft.tried(choices, keeping=keeping)) or name not in trial.packages:
            return
        yield trial
        version = trial.packages[name].version


def _noted_older(draft: Draft, trial: Draft, row: Row) -> Draft:
    return trial.noted(f"{_taken(draft, trial, row.package.name)} {_against(row)}")


def _taken(draft: Draft, trial: Draft, name: str) -> str:
    moved = draft.moved_in(trial)
    others = [str(moved[one]) for one in draft.roots if one in moved and one != name]
    return f"{trial.packages[name]} is taken" + (f", with {some(others)}." if others else ".")


def _against(row: Row) -> str:
    what = row.package.wheel.file_name if row.package.other_wheels and row.package.wheel else None
    return f"Against {what or row.package}: {row.reason.message if row.reason else ''}"
