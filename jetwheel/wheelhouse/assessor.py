"""Resolves a requirements file with the wheels in wheels/, until none that it takes is outdated."""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from jetwheel.errors import Refused
from jetwheel.options.overrides import Override, by_package
from jetwheel.options.shared import RequirementsOptions
from jetwheel.recipes.knowledge import Knowledge
from jetwheel.resolve.artifacts import Artifact
from jetwheel.resolve.inputs import Inputs, read_inputs
from jetwheel.resolve.project import Parts
from jetwheel.resolve.resolution import resolve
from jetwheel.resolve.resolver import Resolver
from jetwheel.resolve.selection import Choices, Package, lacks_hash
from jetwheel.resolve.uv import Unsatisfiable
from jetwheel.targets.jetpack import HOST
from jetwheel.verify.findings import errors_among
from jetwheel.verify.policy import Policy
from jetwheel.wheelhouse.assessment import Assessment, Status
from jetwheel.wheelhouse.grading import Grader
from jetwheel.wheelhouse.inspection import Inspector
from jetwheel.wheelhouse.prebuilt import Prebuilt
from jetwheel.wheelhouse.reuse import Reuse, is_package_build
from jetwheel.wheelhouse.rules import Rules
from jetwheel.wheelhouse.store import fitting_wheels


@contextmanager
def assessing(
    options: RequirementsOptions,
    inspector: Inspector,
    policy: Policy,
    *,
    downloads_all: bool = False,
) -> Iterator["Assessor"]:
    assert options.requirements is not None
    overrides = by_package(options.overrides)
    context = inspector.context
    inspector.waived = {name: one.allow for name, one in overrides.items()}
    # The user's own recipes may hold facts too.
    inspector.platform = platform = replace(
        inspector.platform, knowledge=Knowledge(context.workspace)
    )
    with tempfile.TemporaryDirectory(prefix="jetwheel-") as scratch:
        resolver = Resolver(
            context,
            inspector.changes,
            Path(scratch),
            inspector.python,
            platform.machine,
            platform.symbol_versions["GLIBC"],
            platform.jetpack,
            is_host=platform.target_name == HOST,
        )
        inputs = read_inputs(
            options.requirements,
            resolver,
            Parts.named(options.extra, options.group),
            _for_uv(overrides),
        )
        inspector.context = replace(context, project_indexes=inputs.indexes)
        grader = Grader(inputs, inspector, policy, Rules(inspector, overrides), downloads_all)
        prebuilt = Prebuilt(inputs, inspector, keeps=downloads_all, has_overrides=bool(overrides))
        prebuilt.excluded.update(name for name, one in overrides.items() if one.set)
        prebuilt.excluded.update(name for name, one in inputs.overrides.items() if one.url)
        yield Assessor(inputs, inspector, grader, Reuse(inspector), prebuilt)


def _for_uv(overrides: Mapping[str, Override]) -> dict[str, Requirement]:
    """Choose the overrides that give a package another release or source."""
    found: dict[str, Requirement] = {}
    for name, override in overrides.items():
        use = override.use
        if isinstance(use, Requirement) and (use.url or canonicalize_name(use.name) == name):
            found[canonicalize_name(use.name)] = use
    return found


@dataclass(frozen=True)
class Assessor:
    inputs: Inputs
    inspector: Inspector
    grader: Grader
    reuse: Reuse
    prebuilt: Prebuilt
    # The planner asks the same more than once. A new wheel in wheels/ calls for `forget`.
    _resolutions: dict[str, list[Package]] = field(default_factory=dict)
    _assessments: dict[str, Assessment] = field(default_factory=dict)

    def forget(self) -> None:
        self._resolutions.clear()
        self._assessments.clear()

    def _own(self, without: Collection[Artifact]) -> list[Artifact]:
        return [wheel for wheel in fitting_wheels(self.inspector) if wheel not in without]

    def resolve(self, choices: Choices, without: Collection[Artifact] = ()) -> list[Package]:
        """Resolve, with each of torch's libraries in the release that goes with the torch."""
        key = repr((choices, list(without)))
        if key not in self._resolutions:
            self._resolutions[key] = self._paired(choices, without)
        return self._resolutions[key]

    def _paired(self, choices: Choices, without: Collection[Artifact]) -> list[Package]:
        packages = self._with_own(choices, without)
        torch = next((one for one in packages if one.name == "torch" and one.version), None)
        if not torch:
            return packages
        lacking = {one.name for one in packages if one.lack}
        for pair in self.pairs_for(packages, torch):
            trial = choices.constrained(pair, f"torch=={torch.version}")
            with suppress(Unsatisfiable):
                found = self._with_own(trial, without)
                if {one.name for one in found if one.lack} <= lacking:
                    packages, choices = found, trial
        return packages

    def pairs_for(self, packages: Iterable[Package], torch: Package) -> list[str]:
        """Give a constraint for each package whose release does not go with this torch."""
        open_packages = (one for one in packages if one.name not in self.inputs.overrides)
        ranges = {one.name: self.grader.rules.paired_range(one, torch) for one in open_packages}
        return [f"{name}{paired}" for name, paired in ranges.items() if paired]

    def _with_own(self, choices: Choices, without: Collection[Artifact]) -> list[Package]:
        """Resolve with the wheels in wheels/. One pinned by hash gives way only if it is unfit."""
        own = self._own(without)
        if contested := {wheel.project for wheel in own if lacks_hash(wheel, self.inputs)}:
            others = [wheel for wheel in own if wheel.project not in contested]
            with suppress(Unsatisfiable):
                pinned = resolve(self.inputs, replace(choices, own=others))
                kept = {one.name for one in pinned if one.name in contested and self._may_fit(one)}
                if kept == contested:
                    return pinned
                own = [wheel for wheel in own if wheel.project not in kept]
        return resolve(self.inputs, replace(choices, own=own))

    def _may_fit(self, package: Package) -> bool:
        """A wheel that cannot be downloaded now is not known to be unfit."""
        if not package.wheel:
            return False
        facts = self.inspector.alone(package.wheel)
        return not (facts.is_read and errors_among(facts.findings))

    def assess(self, choices: Choices) -> Assessment:
        key = repr(choices)
        if key not in self._assessments:
            self._assessments[key] = self._assess(choices)
        return self._assessments[key]

    def _assess(self, choices: Choices) -> Assessment:
        outdated: dict[Artifact, str] = {}
        while True:
            try:
                packages = self.resolve(choices, outdated)
            except Unsatisfiable:
                if not (found := self._for_another_torch(choices, outdated)):
                    raise
                outdated |= found
                continue
            if found := self._outdated(packages, choices, outdated):
                outdated |= found
                continue
            assessment = self.grader.grade(packages, outdated)
            if not assessment.rows and not assessment.set_aside:
                raise Refused(
                    f"{self.inputs.file} names no package for {assessment.target}.",
                    "Check that it is the right file, and that its markers hold on the board.",
                )
            built, unfit = self._built_before(assessment, outdated)
            if not built.keys() - choices.substitutes.keys():
                return replace(assessment, outdated=outdated | unfit)
            choices = replace(choices, substitutes={**built, **choices.substitutes})

    def _for_another_torch(
        self, choices: Choices, outdated: Collection[Artifact]
    ) -> dict[Artifact, str]:
        """The extensions in wheels/ that were not built on the torch that the file leads to."""
        extensions = {}
        for wheel in self._own(outdated):
            base = self.reuse.record_of(wheel).get("torch")
            is_extension = base or self.inspector.alone(wheel).torch_abi
            if is_extension and wheel.project != "torch":
                extensions[wheel] = base
        if not extensions:
            return {}
        torch = _torch_among(self.resolve(choices, [*outdated, *extensions]))
        return {
            wheel: "it was built on another torch"
            for wheel, base in extensions.items()
            if not torch or base != torch.file_name
        }

    def _outdated(
        self, packages: Sequence[Package], choices: Choices, outdated: Collection[Artifact]
    ) -> dict[Artifact, str]:
        """Among the releases that were taken from wheels/, the builds that must not be reused."""
        taken = {
            one.name: one
            for one in packages
            if one.is_own
            and one.wheel
            and one.wheel not in choices.substitutes.values()
            and self.reuse.record_of(one.wheel)
        }
        if not taken:
            return {}
        sources = self._sources_of(taken.values(), choices, outdated)
        torch, found = _torch_among(packages), {}
        for wheel in self._own(outdated):
            package = taken.get(wheel.project)
            if package and _is_same_release(wheel, package):
                asked = sources.get(package.name, package)
                if reason := self.reuse.why_not(wheel, asked, torch, by_name=True):
                    found[wheel] = reason
        # An outdated torch goes first, since what was built on the next one may yet be right.
        torches = {one: why for one, why in found.items() if one.project == "torch"}
        return torches or found

    def _sources_of(
        self, taken: Collection[Package], choices: Choices, outdated: Collection[Artifact]
    ) -> dict[str, Package]:
        """What the indexes have for the releases that were taken from wheels/."""
        waiting = {
            one.name: f"{one.name}=={one.wheel.wheel_name.version.public}"
            for one in taken
            if one.wheel and is_package_build(self.reuse.record_of(one.wheel))
        }
        sources: dict[str, Package] = {}
        # A need that only a built wheel states shows once that wheel is offered again.
        while waiting:
            hidden = [one for one in self._own(outdated) if one.project in waiting]
            try:
                packages = self.resolve(
                    choices.constrained(*waiting.values()), [*outdated, *hidden]
                )
            except Unsatisfiable:
                break
            if not (found := {one.name: one for one in packages if one.name in waiting}):
                break
            sources |= found
            waiting = {name: pin for name, pin in waiting.items() if name not in found}
        return sources

    def _built_before(
        self, assessment: Assessment, outdated: Collection[Artifact]
    ) -> tuple[dict[str, Artifact], dict[Artifact, str]]:
        """Wheels in wheels/ of a release that a URL, an index or a local label rules out.

        Returns those that may stand for their package, and the reasons against the others.
        """
        built, unfit = {}, {}
        torch = _torch_among([row.package for row in assessment.rows])
        wheels = self._own(outdated)
        for package in (row.package for row in assessment.rows if row.status is Status.BUILD):
            for wheel in reversed(wheels):  # the best is the last to be noted
                if wheel.project != package.name or package.is_own:
                    continue
                record = self.reuse.record_of(wheel)
                if (package.source or "").startswith("git+") and not is_package_build(record):
                    is_candidate = f"@{record.get('commit')}" in (package.source or "")
                else:
                    # The source decides for a package, whose version may not be known yet.
                    is_traceable = package.source and is_package_build(record)
                    is_candidate = bool(is_traceable) or _is_same_release(wheel, package)
                if not is_candidate:
                    continue
                if reason := self.reuse.why_not(wheel, package, torch, by_name=False):
                    unfit[wheel] = reason
                else:
                    built[package.name + package.extras] = wheel
        return built, unfit


def _torch_among(packages: Sequence[Package]) -> Artifact | None:
    return next((package.wheel for package in packages if package.name == "torch"), None)


def _is_same_release(wheel: Artifact, package: Package) -> bool:
    return wheel.wheel_name.version.public == Version(package.version or "0").public
