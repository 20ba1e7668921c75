"""Which releases a requirements file comes to on the board, and which package needs each."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from jetwheel.errors import Failed
from jetwheel.files import read_text
from jetwheel.indexes import Indexes, has_token
from jetwheel.resolve import NAME
from jetwheel.resolve.inputs import Inputs
from jetwheel.resolve.selection import Choices, Package, choose_files
from jetwheel.resolve.stubs import empty_wheel
from jetwheel.resolve.uv import Demand, Lack, NotFetched, Unsatisfiable, never

MOST_UNAVAILABLE = 30
MOST_UNLISTED = 30

# The packages in uv's own report, by name. Their files are not chosen yet.
_Report = dict[str, Package]


def resolve(inputs: Inputs, choices: Choices) -> list[Package]:
    """The user's own wheels win wherever the requirements allow them."""
    set_aside = {*inputs.overrides, *choices.stubs}
    run = _Run(inputs, choices, [line.text for line in inputs.locked if line.name not in set_aside])
    try:
        report = run.around_unavailable()
    except Unsatisfiable:
        if not inputs.locked:
            raise
        # The project has changed since it was locked. As uv does, keep the versions that can stay.
        run = _Run(inputs, choices)
        report = run.around_unavailable()
    packages = run.packages(run.with_own_releases(report))
    return [*run.with_listed_releases(packages), *run.unavailable.values()]


def conflict(
    inputs: Inputs, choices: Choices, packages: Sequence[Package], *constraints: str
) -> Unsatisfiable | None:
    """Find what keeps a resolution, which gave `packages`, from meeting further constraints."""
    own = [one.wheel for one in packages if one.is_own and one.wheel]
    lacking = {one.name: one for one in packages if one.lack}
    try:
        _Run(inputs, replace(choices, own=(*choices.own, *own)), [], lacking).report(constraints)
    except Unsatisfiable as failure:
        return failure
    return None


def objection(
    inputs: Inputs, choices: Choices, packages: Sequence[Package], name: str, version: str
) -> Demand | None:
    """Find a requirement of `packages` that rules out a release, which no index need have."""
    askers = {asker for one in packages if one.name == name for asker in one.via}
    pins = [f"{p.name}=={p.version}" for p in packages if p.name in askers and p.version]
    label = f"{version.partition('+')[0]}+probe"
    own_rules = re.compile(rf"{re.escape(name)}[<>=!~]")
    choices = replace(
        choices,
        own=[empty_wheel(inputs.resolver.cache, name, label)],
        constraints=tuple(one for one in choices.constraints if not own_rules.match(one)),
        stubs={other: stub for other, stub in choices.stubs.items() if other != name},
    )
    others = [one for one in packages if one.name != name]
    if not (failure := conflict(inputs, choices, others, *pins, f"{name}=={label}")):
        return None
    demands = (one for one in failure.demands if one.name == name and label not in one.versions)
    return next(demands, Demand(None, name, ""))


def newest_alone(inputs: Inputs) -> dict[str, str]:
    """The newest release of each package that the file names, whatever that release needs."""
    arguments, indexes = _Run(inputs, Choices())._question(())
    try:  # the resolution has just read these pages
        entries = inputs.lock((*arguments, "--no-deps"), indexes, offline=True)
    except Failed:
        return {}
    return {entry.name: entry.version for entry in entries if entry.version}


def _pins(report: _Report) -> dict[str, str]:
    return {name: f"{name}=={one.version}" for name, one in report.items() if one.version}


@dataclass
class _Run:
    inputs: Inputs
    choices: Choices
    # The versions of a uv.lock, and the yanked releases that packages need exactly.
    pins: list[str] = field(default_factory=list)
    unavailable: dict[str, Package] = field(default_factory=dict)

    def _question(self, constraints: Collection[str]) -> tuple[list[str | Path], Indexes]:
        """The arguments and the indexes for uv."""
        resolver = self.inputs.resolver
        overrides = [never(name) for name in self.unavailable]
        built = {wheel.project for wheel in self.choices.substitutes.values()}
        built |= self.choices.prebuilt.keys() & self.choices.stubs.keys()
        taken = {name: str(requirement) for name, requirement in self.inputs.overrides.items()}
        for name, stub in self.choices.stubs.items():
            wheel = empty_wheel(resolver.cache, name, stub.version, stub.requires)
            taken[name] = f"{name} @ {wheel.location}"
        overrides += [taken[name] for name in taken if name not in (*built, *self.unavailable)]
        added = list(self.choices.added)
        for name, wheel in self.choices.substitutes.items():
            if name.partition("[")[0] == wheel.project:
                overrides.append(f"{name} @ {wheel.location}")
            else:  # only building it has shown what a folder's project is called
                overrides.append(never(name))
                added.append(wheel.location)
        pins = [*self.pins, *self.choices.constraints, *constraints]
        pins += [f"{name} @ {wheel.location}" for name, wheel in self.choices.prebuilt.items()]
        arguments = [  # as URLs, since uv splits these paths at their spaces
            *self.inputs.arguments,
            *("--constraints", resolver.write("pins.txt", pins).as_uri()),
            *("--overrides", resolver.write("overrides.txt", overrides).as_uri()),
        ]
        if added:
            arguments.append(resolver.write("added.txt", added))
        arguments += [f"--only-binary={name}" for name in self.choices.only_wheels]
        indexes = self.inputs.searched
        if self.choices.own:
            links = resolver.write_links("own.html", self.choices.own)
            indexes = replace(indexes, find_links=(links, *indexes.find_links))
        return arguments, indexes

    def report(self, constraints: Collection[str] = ()) -> _Report:
        # uv prefers the versions that it finds in its output file.
        preferred = [line.text for line in self.inputs.locked]
        preferred += [wheel.pin for wheel in self.choices.own]
        output = self.inputs.resolver.write("report.txt", preferred)
        arguments, indexes = self._question(constraints)
        arguments += ["--annotate", "--annotation-style=split", "--no-strip-extras", "--no-header"]
        # Without --generate-hashes, uv would keep the hash that it once had for a URL.
        self.inputs.compile((*arguments, "--generate-hashes", "--output-file", output), indexes)
        report = {}
        for first, rest in re.findall(
            r"(?m)^(?!--|#)(\S.*?) ?\\?$((?:\n +.*)*)", read_text(output)
        ):
            askers = re.findall(r"(?m)^ +# (?:via |  )(?!-c |--override )(.+)", rest)
            via = dict.fromkeys(self.inputs.file.name if " " in one else one for one in askers)
            if named := re.fullmatch(rf"({NAME})(\[.*?\])?(?:==(\S+)|(?:==| @ ).*)", first):
                report[named[1]] = Package(named[1], named[3], tuple(via), extras=named[2] or "")
        return report

    def around_unavailable(self) -> _Report:
        """A package that is not to be had does not keep the others from being judged."""
        while True:
            try:
                return self.report()
            except Unsatisfiable as failure:
                # pip takes these, and uv only once the user has pinned them too.
                if yanked := [pin for pin in failure.yanked_pins if pin not in self.pins]:
                    self.pins += yanked
                    continue
                lacking = next((o for o in failure.lacking if o.name not in self.unavailable), None)
                if not lacking or len(self.unavailable) >= MOST_UNAVAILABLE:
                    raise
                lack = lacking.lack
                if isinstance(failure, NotFetched) and lack is Lack.PACKAGE:
                    lack = Lack.NOT_FETCHED
                via = lacking.needed_by or (self.inputs.file.name,)
                self.unavailable[lacking.name] = Package(
                    lacking.name, lacking.version, via, lack=lack
                )

    def with_own_releases(self, report: _Report) -> _Report:
        """If uv has passed over own wheels, insist on the best of each, or else on an own torch."""
        own, pins = self.choices.own, _pins(report)
        best = {wheel.project: wheel.pin for wheel in reversed(own)}
        ours = {wheel.pin for wheel in own}
        if any(name in report and pins.get(name) not in ours for name in best):
            torches = [(wheel.pin,) for wheel in own if wheel.project == "torch"]
            for attempt in dict.fromkeys([tuple(best.values()), *torches]):
                with suppress(Unsatisfiable):
                    return self.report(attempt)
        return report

    def packages(self, report: _Report) -> list[Package]:
        """Ask uv for the files of the reported releases, and choose among them."""
        question = self._question(_pins(report).values())
        try:  # uv has just read these pages, and has kept them unless their index forbids it
            entries = self.inputs.lock(*question, offline=True)
        except Failed:
            entries = self.inputs.lock(*question)
        is_signed = any(has_token(file.location) for entry in entries for file in entry.files)
        if is_signed and not self.inputs.holds_token:
            self.inputs.resolver.empty_cache()
        packages = []
        for entry in entries:
            package = report.get(entry.name) or Package(entry.name, None, (self.inputs.file.name,))
            package = replace(package, version=entry.version)
            packages.append(choose_files(package, entry, self.inputs, self.choices))
        return packages

    def with_listed_releases(self, packages: list[Package]) -> list[Package]:
        """As with pip, the hashes choose the release where a line leaves it open."""
        hashed = [line for line in self.inputs.lines if line.hashes]
        exact = {one.name for one in hashed if one.location or "==" in str(one.specifier)}
        loose = {line.name for line in hashed} - exact
        found, excluded = packages, list[str]()
        with suppress(Unsatisfiable):
            while len(excluded) < MOST_UNLISTED:
                unlisted = [one for one in found if one.wrong_hash and one.name in loose]
                if not unlisted:
                    return found
                excluded += [f"{one.name}!={one.version}" for one in unlisted]
                found = self.packages(self.report(excluded))
        return packages
