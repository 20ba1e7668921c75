"""Gives each package of one resolution its verdict, and the cure for a bad one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from jetwheel.resolve.artifacts import Artifact
from jetwheel.resolve.inputs import Inputs
from jetwheel.resolve.selection import Package
from jetwheel.resolve.stubs import Purpose
from jetwheel.resolve.uv import Lack
from jetwheel.targets.releases import TORCH_PACKAGES
from jetwheel.verify.findings import (
    GPU_CODE,
    LIBRARIES,
    PYTHON,
    Finding,
    Level,
    Verdict,
    errors_among,
)
from jetwheel.verify.policy import Policy
from jetwheel.wheelhouse.assessment import Assessment, Row, Status, is_pure
from jetwheel.wheelhouse.conflicts import NUMPY, find_conflicts
from jetwheel.wheelhouse.inspection import SERVER_CUDA, Facts, Inspector
from jetwheel.wheelhouse.rules import BOARD_CUDA, PAIRING, Rules, setting

_LACKS = {
    Lack.PACKAGE: "No index has a package of this name.",
    Lack.VERSION: "No index has the version that is asked for.",
    Lack.FILES: "It has no wheel for {machine} and Python {python}, and no sdist.",
    Lack.NOT_FETCHED: "It has not been fetched, and this is --offline.",
}
# Building a package again cures none of these.
_NOT_BY_BUILDING = ("download", "hash", "integrity", NUMPY, BOARD_CUDA, PAIRING)
# A public torch needs these beside CUDA's libraries, and one that is built here does not.
_OF_PUBLIC_TORCH = ("triton", "cuda-bindings", "cuda-pathfinder")


@dataclass(frozen=True)
class Grader:
    inputs: Inputs
    inspector: Inspector
    policy: Policy
    rules: Rules
    # Whether to download, and so judge, the wheels that claim to be pure Python too.
    downloads_all: bool = False

    @cached_property
    def _lacks_server_cuda(self) -> bool:
        jetpack = self.inspector.platform.jetpack
        return bool(jetpack and not jetpack.server_arm)

    def grade(self, packages: Sequence[Package], outdated: Collection[Artifact]) -> Assessment:
        left_out = self._stale_cuda_pins(packages)
        set_aside = tuple(filter(_is_set_aside, packages))
        packages = [one for one in packages if one not in left_out]
        packages = [one for one in _with_askers(packages) if not _is_set_aside(one)]
        by_name = {one.name: one for one in packages}
        ruled_out = self._ruled_out_with_torch(packages)
        # CUDA's libraries are large, so those of a wheel for another CUDA are not downloaded.
        foreign = {one.name for one in packages if self._has_wrong_cuda(one)}
        idle = _unneeded_cuda(packages, _askers_among(packages) - foreign)
        unread = {*ruled_out, *(one.name for one in idle)}
        inspected = [one for one in packages if one.name not in unread and self._is_inspected(one)]
        facts = self.inspector.inspect({one.name: one.wheel for one in inspected if one.wheel})
        facts |= {name: Facts([finding]) for name, finding in ruled_out.items()}
        numpy = next((one.version for one in packages if one.name == "numpy"), None)
        between: dict[str, list[Finding]] = {}
        for name, finding in find_conflicts(facts, numpy):
            between.setdefault(name, []).append(finding)

        # Whoever built their own torch wants it built again, and not a public one in its place.
        had_own_torch = any(wheel.project == "torch" for wheel in outdated)
        if had_own_torch and not any(one.name == "torch" and one.is_own for one in packages):
            said = "Your own build of it is out of date."
            between.setdefault("torch", []).append(Finding("source", "error", said))

        held = {path.rpartition("/")[2] for own in facts.values() for path in own.libraries}
        rows: dict[str, Row] = {}
        for one in sorted(packages, key=lambda one: (one.name != "torch", one.name)):
            if one.stub and one.stub.purpose is Purpose.FROM_SYSTEM:
                rows[one.name] = self._system_row(one)
                continue
            own = facts.get(one.name, Facts())
            findings = [*self.rules.misfits(one, by_name.get("torch")), *self._obstacles(one)]
            findings += [*between.get(one.name, ()), *self._with_gpu_wish(one, own, by_name)]
            if own.torch_abi == "c++" and "torch" in rows and rows["torch"].status is Status.BUILD:
                said = "It is compiled against a torch that must be replaced."
                findings.append(Finding("symbols", "error", said))
            findings = [self._without_noise(one, finding, held) for finding in findings]
            rows[one.name] = self._row(one, findings, own)
        ordered = sorted(_with_drop_outs(rows), key=lambda row: row.package.name)
        target, python = self.inspector.platform.target_name, self.inspector.python
        found = Assessment(self.inputs.file, target, python, tuple(ordered), tuple(left_out))
        return replace(found, set_aside=set_aside)

    def _ruled_out_with_torch(self, packages: Sequence[Package]) -> dict[str, Finding]:
        """Spare the download of a torch whose metadata rules it out, and of what only it needs."""
        torch = next((one for one in packages if one.name == "torch"), None)
        if not (self.inspector.platform.jetpack and torch and torch.wheel):
            return {}
        if torch.is_own or torch.is_prebuilt or self._policy_for(torch).allowed:
            return {}
        needs = [one.name for one in packages if "torch" in one.via and not one.stub]
        cuda = [name for name in needs if SERVER_CUDA.fullmatch(name)]
        needs_gpu = self.rules.override("torch").gpu is not False
        if not cuda and needs_gpu and self.inspector.is_listed_as_cpu_torch(torch.wheel):
            said = "This torch is CPU-only: it holds no GPU code."
            return {"torch": replace(GPU_CODE.error(said), cpu_only=True)}
        if not (self._lacks_server_cuda and any(name.endswith("-cu13") for name in cuda)):
            return {}
        said = "It is built for CUDA 13 on Arm servers, which does not run before JetPack 7."
        found = {"torch": Finding("libraries", "error", said)}
        askers = {asker for one in packages for asker in one.via}
        others = {name for name in askers if name != "torch" and not _comes_with_torch(name)}
        for one in _unneeded_cuda(packages, others):
            if one.name in _OF_PUBLIC_TORCH and one.wheel and not is_pure(one.wheel):
                said = "It comes only with a torch that must be replaced."
                found[one.name] = Finding(BOARD_CUDA, "error", said)
        return found

    def _is_inspected(self, package: Package) -> bool:
        if package.wheel and is_pure(package.wheel):
            return self.downloads_all or self.inspector.is_at_hand(package.wheel)
        return not (self._has_wrong_cuda(package) or self._is_foreign_cuda(package))

    def _has_wrong_cuda(self, package: Package) -> bool:
        is_waived = BOARD_CUDA in self.rules.override(package.name).allow
        return self.rules.is_for_another_cuda(package) and not is_waived

    def _is_foreign_cuda(self, package: Package) -> bool:
        is_library = package.wheel and not is_pure(package.wheel)
        return bool(self._lacks_server_cuda and is_library and SERVER_CUDA.fullmatch(package.name))

    def _stale_cuda_pins(self, packages: Sequence[Package]) -> list[Package]:
        """A frozen file names them, though the torch from wheels/ takes JetPack's own."""
        torches = [one for one in packages if one.name == "torch"]
        has_own_torch = any(one.is_own or one.is_prebuilt for one in torches)
        if not has_own_torch or not (self.inputs.only_links or self._lacks_server_cuda):
            return []
        others = {one.name for one in packages if not SERVER_CUDA.fullmatch(one.name)}
        return [one for one in _unneeded_cuda(packages, others) if one.name not in others]

    def _obstacles(self, package: Package) -> Iterator[Finding]:
        if package.lack:
            machine, python = self.inspector.platform.machine, self.inspector.python
            said = _LACKS[package.lack].format(machine=machine, python=python)
            yield Finding("resolution", "error", said, self._obstacle_to_building(package))
        elif package.wrong_hash:
            cure = "If you trust that file, add its hash. Hashes differ between machines."
            yield Finding("hash", "error", package.wrong_hash, cure)
        elif package.stub:
            yield Finding("source", "error", "No index has a wheel of it with code for this GPU.")
        elif not package.wheel:
            said = "It comes as source only."
            if package.needs_unknown:
                said += " What it needs is known only once its code has run."
            yield Finding("source", "error", said)
        elif self._is_foreign_cuda(package):
            said = "It is CUDA for Arm servers, which does not run before JetPack 7."
            yield Finding("libraries", "error", said, self._obstacle_to_building(package))

    def _with_gpu_wish(
        self, package: Package, facts: Facts, names: Collection[str]
    ) -> list[Finding]:
        """Give a wheel's findings, with "CPU-only" as serious as the user has said it is."""
        gpu, wish = self.rules.known.gpu(package.name), self.rules.override(package.name).gpu
        findings = list(facts.findings)
        if gpu and any(plugin in names for plugin in gpu.plugins):
            return [one for one in findings if not one.cpu_only]
        if wish is None:
            return findings
        has_other_code = facts.cuda or any(
            one.level != "info" for one in findings if one.check == GPU_CODE.name
        )
        if wish and not gpu and facts.libraries and not has_other_code:
            said = f"This {package.name} is CPU-only: it holds no GPU code."
            findings.append(replace(GPU_CODE.error(said), cpu_only=True))
        level: Level = "error" if wish else "info"
        return [replace(one, level=level) if one.cpu_only else one for one in findings]

    def _without_noise(self, package: Package, finding: Finding, held: set[str]) -> Finding:
        """Make a note of what is said of a public wheel, where no user could act on it.

        A library that the set holds is not the user's to supply, but the package's own to load.
        """
        names = finding.names if finding.check == LIBRARIES.name and not package.is_own else ()
        is_held = bool(names) and held.issuperset(names)
        if finding.level == "warning":
            is_noise = is_held or bool(SERVER_CUDA.fullmatch(package.name))
        else:  # such a library is loaded only after torch, and for several GPUs
            is_noise = is_held and bool(self.rules.known.facts(package.name).idle)
        return replace(finding, level="info") if is_noise else finding

    def _system_row(self, package: Package) -> Row:
        system, jetpack = self.rules.system(package.name), self.rules.target.jetpack
        package = replace(package, version=self.rules.system_version(package.name))
        verdict = Verdict(package.name)
        if jetpack and system.apt and jetpack.python != self.inspector.python:
            said = f"{system.title} is on the board only for Python {jetpack.python}."
            cure = f"Use that Python, if the project allows it, or set {_without(package)}."
            verdict.findings.append(PYTHON.error(said, cure))
        self._policy_for(package).apply(verdict)
        if errors := errors_among(verdict.findings):
            return Row(package, Status.CANNOT, verdict, cure=errors[0].fix)
        return Row(package, Status.SYSTEM, verdict, system=system)

    def _policy_for(self, package: Package) -> Policy:
        allowed = self.policy.allowed | self.rules.override(package.name).allow
        return replace(self.policy, allowed=allowed)

    def _row(self, package: Package, findings: list[Finding], facts: Facts) -> Row:
        file = package.wheel.file_name if package.wheel else package.name
        verdict = Verdict(file, findings, build_record=facts.build_record)
        if package.wheel and facts.is_read:
            verdict = self._policy_for(package).apply(verdict)
        row = Row(package, Status.FITS, verdict, links_torch=facts.torch_abi == "c++")
        if package.wheel and not row.errors:
            if row.is_cpu_only:
                return replace(row, status=Status.CPU, cure=self._cure_for_cpu(row))
            if is_pure(package.wheel) and not facts.libraries:
                row = replace(row, status=Status.PURE)
            return replace(row, cure=row.reason.fix if row.reason else None)
        stubborn = [one for one in row.errors if one.check in _NOT_BY_BUILDING]
        is_of_release = any(one.check in (BOARD_CUDA, PAIRING) for one in stubborn)
        if is_of_release or stubborn == row.errors or not facts.is_read:
            return replace(row, status=Status.CANNOT, cure=(stubborn or row.errors)[0].fix)
        obstacle = self._obstacle_to_building(package)
        if all(one.cpu_only for one in row.errors):
            # Without a recipe, its sdist would most likely give the same wheel again.
            is_wished = self.rules.override(package.name).gpu or package.name in TORCH_PACKAGES
            recipe = self.rules.known.gpu_recipe(package.name)
            may_help = recipe == package.name or (is_wished and not recipe)
            if obstacle or package.is_own or not may_help:
                return replace(row, status=Status.CPU, cure=self._cure_for_cpu(row))
        if not obstacle:
            return replace(row, status=Status.BUILD)
        cure = f"{obstacle} To go on without it, set {_without(package)}."
        return replace(row, status=Status.CANNOT, cure=cure)

    def _cure_for_cpu(self, row: Row) -> str | None:
        name, known = row.package.name, self.rules.known
        accept = "To accept the CPU, set " + setting(name, "gpu = false") + "."
        if row.errors:
            has_none = known.no_build(name) and not known.gpu_recipe(name)
            obstacle = self._obstacle_to_building(row.package) if has_none else None
            return f"{obstacle} {accept}" if obstacle else accept
        if self.rules.override(name).gpu is False:
            return None
        if known.gpu_recipe(name) or name in TORCH_PACKAGES:
            return "To build it with GPU code, set " + setting(name, "gpu = true") + "."
        return None if row.verdict.ok else accept

    def _obstacle_to_building(self, package: Package) -> str | None:
        """Say why it cannot be built and what would lift that, or None if it can be."""
        name = package.name
        if name in TORCH_PACKAGES and (package.version or package.lack in (None, Lack.FILES)):
            return None
        if package.lack not in (None, Lack.FILES):
            if package.lack is Lack.NOT_FETCHED:
                return "Run `jetwheel fetch` with the same flags while online."
            return "Check its name and version, or add the index or the git URL that has it."
        if self._is_foreign_cuda(package):
            return "The package that needs it must be built to use JetPack's own CUDA."
        if package.is_direct and package.source:
            return None
        if no_build := self.rules.known.no_build(name):
            return f"{no_build.why} {no_build.lift}"
        recipe = self.rules.recipe(name)
        if not (package.source or recipe.repo):
            source = setting(name, 'use = "URL@REF"')
            return f"It has neither an sdist nor a recipe. To build its repository, set {source}."
        if package.version and not recipe.releases.contains(package.version, prereleases=True):
            return f"Its recipe is for {name}{recipe.releases}. Allow one of those."
        return self.rules.against_recipe(recipe)


def _without(package: Package) -> str:
    return setting(package.name, 'use = "nothing"')


def _with_askers(packages: Sequence[Package]) -> list[Package]:
    """Let a replacement be needed by those that ask for the package which it replaces."""
    askers = {one.name: one.via for one in packages if _is_set_aside(one)}
    return [
        replace(one, via=tuple(dict.fromkeys(a for v in one.via for a in askers.get(v, (v,)))))
        for one in packages
    ]


def _is_set_aside(package: Package) -> bool:
    return bool(package.stub and package.stub.purpose in (Purpose.REPLACED, Purpose.LEFT_OUT))


def _comes_with_torch(name: str) -> bool:
    return bool(SERVER_CUDA.fullmatch(name)) or name in _OF_PUBLIC_TORCH


def _with_drop_outs(rows: Mapping[str, Row]) -> list[Row]:
    """Mark the CUDA libraries that nothing will need once torch is built or a blocker has gone."""
    packages = [row.package for row in rows.values()]
    staying = _askers_among(packages)
    if "torch" in rows and rows["torch"].status is Status.BUILD:
        staying.discard("torch")
    staying -= {name for name, row in rows.items() if row.status is Status.CANNOT}
    unneeded = _unneeded_cuda(packages, staying)
    return [replace(row, drops_out=row.package in unneeded) for row in rows.values()]


def _askers_among(packages: Sequence[Package]) -> set[str]:
    """All that ask for a package, but for CUDA's libraries themselves."""
    return {name for one in packages for name in one.via if not _comes_with_torch(name)}


def _unneeded_cuda(packages: Sequence[Package], askers: set[str]) -> list[Package]:
    """CUDA's libraries that none of `askers` needs, directly or through another of them."""
    cuda = [one for one in packages if _comes_with_torch(one.name)]
    needed = set(askers)
    while more := {one.name for one in cuda if needed.intersection(one.via)} - needed:
        needed |= more
    return [one for one in cuda if one.name not in needed]
