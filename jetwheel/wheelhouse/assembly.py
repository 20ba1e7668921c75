"""Takes a requirements file to its wheelhouse: resolves, builds what is missing, and writes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from jetwheel import logger
from jetwheel.builder import preflight, queue, scheduling, steps
from jetwheel.builder.choosing import choose_python
from jetwheel.builder.plan import Plan
from jetwheel.builder.record import changed_setting
from jetwheel.builder.scheduling import Attempt, MakeWheel
from jetwheel.context import Context
from jetwheel.errors import Failed
from jetwheel.files import existing_file, local_path
from jetwheel.options.building import PlanOptions
from jetwheel.options.shared import BoardOptions
from jetwheel.redact import redact
from jetwheel.resolve.selection import Choices, Package
from jetwheel.settings import Setting
from jetwheel.targets.jetpack import HOST
from jetwheel.verify.findings import apt_packages_in
from jetwheel.verify.policy import Policy
from jetwheel.verify.request import require_platform
from jetwheel.wheelhouse import builds, update
from jetwheel.wheelhouse.assessment import Assessment, Row, Status
from jetwheel.wheelhouse.assessor import Assessor, assessing
from jetwheel.wheelhouse.folder import LockedWheel, SystemPackage, Wheelhouse, default_folder
from jetwheel.wheelhouse.inspection import SERVER_CUDA, inspecting
from jetwheel.wheelhouse.planner import plan_project, project_python
from jetwheel.wheelhouse.reuse import BuildRecord, is_package_build
from jetwheel.wheelhouse.stand_ins import stand_ins_for

_URL = re.compile(r"[\w+]+://[^\s`'\")]*[^\s`'\").,:]")


@contextmanager
def assembling(options: PlanOptions, context: Context, *, writes: bool) -> Iterator["Assembly"]:
    """Resolve and judge the file. A command that `writes` the wheelhouse holds its lock."""
    assert options.requirements is not None
    builds.require_alone(options)
    target = next(iter(options.target), None)
    board = BoardOptions(target=target, arch=options.arch, given=options.given)
    platform = require_platform(context.host, board)
    file = existing_file(options.requirements, "--requirements").absolute()
    python = choose_python(context, options, context.host.target(target or HOST, to_build=False)[0])
    allowed = project_python(file, python.value, platform, is_asked="python" in options.given)
    if allowed != python.value:
        python = Setting("python", allowed, f"requires-python of {file.name}")
        options = replace(options, python=allowed, given={**options.given, "python": python})
    name = platform.target_name
    folder = default_folder(context.workspace, name, python.value)
    if options.wheelhouse is not None:
        folder = local_path(options.wheelhouse).absolute()
    archs = [gpu.sm for gpu in platform.gpus] if name == HOST else []
    owner = update.relative_name(file, folder)
    destination = Wheelhouse(folder, name, python.value, [], {}, requirements=owner, archs=archs)
    with update.locked(folder) if writes and not options.dry else nullcontext():
        if writes:
            update.require_owner(destination)
        with (
            inspecting(platform, python.value, context, dry=options.dry) as inspector,
            assessing(options, inspector, Policy(), downloads_all=not options.dry) as assessor,
        ):
            yield Assembly(options, assessor, destination)


@dataclass
class Assembly:
    """Holds one command's resolution of a requirements file, and the builds that it has tried."""

    options: PlanOptions
    assessor: Assessor
    # The wheelhouse's folder and owner, without wheels yet.
    destination: Wheelhouse
    choices: Choices = field(default_factory=Choices)
    attempts: list[Attempt] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.assessor.reuse.compare_settings = self._compare_settings
        if self.options.ref or self.options.repo:
            self.assessor.prebuilt.excluded.add("torch")
        self.found = self._assess()
        self.planned = builds.build_order(self.found)

    def _assess(self) -> Assessment:
        self.assessor.forget()
        ref = self.options.ref.value if self.options.ref else None
        return plan_project(self.assessor, self.choices, ref)

    def _plan(self, package: Package, torch: Path | None, after: Package | None = None) -> Plan:
        """Plan a package's build, on a torch wheel or `after` a torch that is yet to be built."""
        override = self.assessor.grader.rules.override(package.name)
        options = builds.options_for(self.options, override)
        wanted = [replace(builds.wanted_for(package, options, torch), waived_checks=override.allow)]
        if after:
            wanted.insert(0, builds.wanted_for(after, self.options, None))
        context = self.assessor.inspector.context
        return queue.plan_all(context, options, wanted, fetch=not options.dry)[-1]

    def _compare_settings(
        self, package: Package, record: BuildRecord, torch: Path | None
    ) -> str | None:
        if is_package_build(record):
            return changed_setting(self._plan(package, torch), record, update=self.options.update)
        override = self.assessor.grader.rules.override(package.name)
        return builds.overruled_setting(record, builds.options_for(self.options, override))

    @contextmanager
    def _noting_failure(self, package: Package) -> Iterator[None]:
        try:
            yield
        except Failed as failure:
            self.failures[package.name] = _first_line(failure)
            logger.aside(failure.text)

    def fetch(self) -> dict[str, str]:
        """Get what each build would download. Return the reason for each missing package."""
        for package in self.planned:
            with self._noting_failure(package):
                plan = self._plan(package, self._usable_torch())
                if self.options.dry:
                    logger.say(
                        f"Would fetch {plan.recipe.name} {plan.config.ref} for {plan.python}."
                    )
                else:
                    steps.fetch_all_that_it_needs(plan)
        missing = self.failures | ({} if self.options.dry else self._download()[1])
        blocked = (row for row in self._rows() if row.errors and row.status is not Status.BUILD)
        return missing | {row.package.name: self._why(row) for row in blocked}

    def build_missing(self, make_wheel: MakeWheel) -> None:
        """Build in rounds, and resolve after each: only a built wheel says all that it needs."""
        self._check_those_on_torch()
        tried = set(self.failures)
        waiting = builds.build_order(self.found, tried)
        while waiting:
            tried |= self._build_round(waiting, make_wheel)
            waiting = builds.build_order(self.found, tried)

    def _check_those_on_torch(self) -> None:
        """Find now what would stop a build that waits for torch, and not hours later."""
        torch = next((one for one in self.planned if one.name == "torch"), None)
        for package in self.planned if torch else ():
            if package is not torch:
                with self._noting_failure(package):
                    preflight.require_ready([self._plan(package, None, after=torch)])

    def _build_round(self, waiting: list[Package], make_wheel: MakeWheel) -> set[str]:
        """Build all that need not wait for torch, and return the names of those that were tried."""
        plans, tried = {}, {package.name for package in waiting}
        row, torch = self.found.row("torch"), self._usable_torch()
        needs_torch = row.package.via if row and not torch else ()
        for package in waiting:
            with self._noting_failure(package):
                if "torch" in tried and package.name in needs_torch:
                    tried.remove(package.name)
                    continue
                if package.name in needs_torch:
                    raise Failed(f"{package} needs torch, which is missing.", "Mend that first.")
                plan = self._plan(package, torch)
                if "torch" in tried and plan.recipe.needs_torch:
                    tried.remove(package.name)
                    continue
                preflight.require_ready([plan])
                # The digest is taken first, so that an edit during the build counts as a change.
                plans[package.name] = (package, plan, self.assessor.reuse.folder_digest(package))
        ready = [plan for _, plan, _ in plans.values()]
        attempts = scheduling.work_through(ready, make_wheel, may_refuse=False)
        for (package, _, digest), attempt in zip(plans.values(), attempts, strict=True):
            self._take(package, attempt, digest)
        if any(attempt.wheel for attempt in attempts):
            self.found = self._assess()
        return tried

    def _take(self, package: Package, attempt: Attempt, digest: str | None) -> None:
        self.attempts.append(attempt)
        if attempt.failure:
            log = f" Log: {attempt.log}" if attempt.log else ""
            self.failures[package.name] = _first_line(attempt.failure) + log
            return
        assert attempt.wheel
        wheel = self.assessor.inspector.local(attempt.wheel)
        self.assessor.reuse.note_built(wheel, digest)
        if package.name != "torch":  # torch is found in wheels/, so that uv chooses what suits it
            substitutes = {**self.choices.substitutes, package.name + package.extras: wheel}
            self.choices = replace(self.choices, substitutes=substitutes)

    def _usable_torch(self) -> Path | None:
        row = self.found.row("torch")
        if row and row.is_usable and row.package.wheel:
            return self.assessor.inspector.fetch(row.package.wheel)
        return None

    def _rows(self) -> list[Row]:
        return [row for row in self.found.rows if not row.drops_out]

    def _download(self) -> tuple[list[LockedWheel], dict[str, str]]:
        """Get the wheels that fit, and give the reason for each that could not be had."""
        inspector, rows = self.assessor.inspector, self._rows()
        usable = [
            (row.package, row.package.wheel) for row in rows if row.is_usable and row.package.wheel
        ]
        paths = inspector.fetch_all([wheel for _, wheel in usable])
        wheels, failures = [], {}
        for (package, wheel), path in zip(usable, paths, strict=True):
            if isinstance(path, Failed):
                failures[package.name] = path.cause
            else:
                sha256 = str(inspector.hashed(wheel).sha256)
                wheels.append(LockedWheel(path, sha256, package.is_own, package.is_prebuilt))
        return wheels, failures

    def collect(self) -> Wheelhouse:
        """Describe the wheelhouse that the wheels at hand make."""
        rows = self._rows()
        wheels, failures = self._download()
        missing = {row.package.name: self._why(row) for row in rows if row.errors} | failures
        stand_ins = stand_ins_for(self.found, wheels, self.assessor)
        rules = self.assessor.grader.rules
        from_system = [
            SystemPackage(row.package.name, row.system.modules, rules.system_apt(row.package.name))
            for row in rows
            if row.system
        ]
        # What CUDA's own wheels want from apt is for clusters: MPI and InfiniBand.
        others = [r for r in rows if r.is_usable and not SERVER_CUDA.fullmatch(r.package.name)]
        return replace(
            self.destination,
            wheels=[*wheels, *stand_ins.wheels],
            from_system=from_system,
            cpu_accepted=[r.package.name for r in rows if r.is_usable and r.is_cpu_only],
            unmet=stand_ins.unmet,
            missing={name: _without_urls(why) for name, why in missing.items()},
            apt_packages=apt_packages_in(f for row in others for f in row.verdict.findings),
        )

    def _why(self, row: Row) -> str:
        if row.status is Status.BUILD and row.package.name in self.failures:
            return self.failures[row.package.name]
        return row.reason.message if row.reason else ""


def _first_line(failure: Failed) -> str:
    return failure.cause.partition("\n")[0].rstrip(":.") + "."


def _without_urls(text: str) -> str:
    """A wheelhouse is handed on, and any part of a URL but its file's name may be a token."""

    def file_name(url: re.Match[str]) -> str:
        name = re.split("[?#]", url[0])[0].rpartition("/")[2]
        return name if name.endswith((".whl", ".tar.gz", ".zip")) else "its URL"

    return redact(_URL.sub(file_name, text))
