"""`verify --run`: installs wheels together in a throwaway environment, and probes each."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from jetwheel.context import Context
from jetwheel.errors import Failed
from jetwheel.remote import agent, staging
from jetwheel.remote.host import RemoteHost
from jetwheel.remote.link import LinkLost
from jetwheel.resolve import installer
from jetwheel.targets.host import Host
from jetwheel.targets.jetpack import boards, default_python
from jetwheel.targets.releases import TORCH_PACKAGES
from jetwheel.toolchain.cross.fetcher import Fetcher
from jetwheel.toolchain.cross.toolchain import Toolchain
from jetwheel.toolchain.interpreter import provide_python
from jetwheel.verify.checks import tags
from jetwheel.verify.findings import (
    RUN,
    Finding,
    errors_among,
)
from jetwheel.verify.judge import Judged
from jetwheel.verify.platform import Platform, host_platform
from jetwheel.verify.runtime.emulating import install_emulated, install_for
from jetwheel.verify.runtime.imports import Subject, subject_of
from jetwheel.verify.runtime.running import Prober
from jetwheel.wheel.installed import find_environment

EMULATED = "aarch64"

Probe = Callable[[Subject], list[Finding]]


def _subjects(group: Sequence[Judged], context: Context) -> Iterator[tuple[list[Judged], Subject]]:
    """Each package alone, so that none hides or causes another's fault. But torch's trials cover
    torchvision and torchaudio, so those three go together.
    """
    group = [one for one in group if not (one.contents and one.contents.is_stand_in)]
    if with_torch := [one for one in group if _project(one) in TORCH_PACKAGES]:
        yield with_torch, Subject(tuple(sorted({"torch", *map(_project, with_torch)})))
    for one in group:
        if one.contents and _project(one) not in TORCH_PACKAGES:
            subject = subject_of(one.contents, context.workspace)
            # A recipe's checks are for a build with CUDA, and would only repeat that finding.
            if any(finding.cpu_only for finding in one.verdict.findings):
                subject = replace(subject, checks={})
            yield [one], subject


def _project(one: Judged) -> str:
    return one.contents.project if one.contents else one.path.name.partition("-")[0]


def _probe_each(
    group: Sequence[Judged], probe: Probe, context: Context, *, repeat: bool = True
) -> None:
    """Adds the findings to the verdicts: unless `repeat`, to one of those that share them."""
    nothing = RUN.info("Not run: it has no module to import.")
    for owners, subject in _subjects(group, context):
        findings = probe(subject) if subject.modules else [nothing]
        for one in owners if repeat else [min(owners, key=_project)]:
            one.verdict.findings += findings


def try_installed(judged: Sequence[Judged], python: Path, prober: Prober) -> None:
    _probe_each(judged, partial(prober.in_environment, python), prober.context, repeat=False)


def try_in_container(judged: Sequence[Judged], image: str, host: Host, prober: Prober) -> None:
    for group in _runnable_sets(judged, host, (host.machine,)):
        _probe_each(
            group, partial(prober.in_container, image, [one.path for one in group]), prober.context
        )


def try_wheels(
    judged: Sequence[Judged],
    platform: Platform | None,
    python: str | None,
    foreign: Toolchain,
    prober: Prober,
    *,
    is_locked: bool = False,
) -> None:
    """Install and probe the wheels. The toolchain `foreign` serves those that need qemu.

    The wheels of a lock are installed as they are, with nothing more from an index.
    """
    host = prober.board or foreign.host
    machines = [host.machine] if prober.board else [host.machine, EMULATED]
    # Pure Python goes where the native wheels go, since it may import them.
    if {_machine_of(one, machines) for one in judged if _is_native(one)} == {EMULATED}:
        machines.reverse()
    for group in _runnable_sets(judged, host, machines):
        is_foreign = _machine_of(group[0], machines) != host.machine
        own = replace(prober, emulated=_board(group, platform)) if is_foreign else prober
        with tempfile.TemporaryDirectory(prefix="jetwheel-run-") as temporary:
            try:
                probe = _install(Path(temporary, "env"), group, python, own, foreign, is_locked)
            except LinkLost:
                raise
            except Failed as failure:
                probe = partial(_not_installed, failure)
            _probe_each(group, probe, prober.context)


def _not_installed(failure: Failed, _: Subject) -> list[Finding]:
    return [RUN.error(failure.cause, failure.cure)]


def _board(group: Sequence[Judged], platform: Platform | None) -> str:
    """Choose the CPU to emulate: the target's, or else Orin's unless only Thor fits."""
    gpus = platform.gpus if platform else ()
    fitting = {name.partition("-")[0] for one in group for name in one.verdict.fits or ()}
    named = {board.name for board in boards().values() if board.arch in gpus} or fitting
    return named.pop() if len(named) == 1 else "orin"


def _runnable_sets(
    judged: Sequence[Judged], host: Host, machines: Sequence[str]
) -> list[list[Judged]]:
    """Group wheels that can share an environment. One that cannot be run gets a finding."""
    sets: list[list[Judged]] = []
    for one in judged:
        findings = one.verdict.findings
        if not one.contents or any(error.check == "integrity" for error in errors_among(findings)):
            findings.append(RUN.info("Not run, because the file is damaged."))
        elif not _machine_of(one, machines):
            message = f"Not run: it is not for this machine ({host.machine})."
            findings.append(RUN.error(message, "Use --run on the board, or leave it out."))
        else:
            for group in sets:
                if all(_can_share(one, other, machines) for other in group):
                    group.append(one)
                    break
            else:
                sets.append([one])
    return sets


def _is_native(one: Judged) -> bool:
    return bool(one.contents and any(tag.platform != "any" for tag in one.contents.tags))


def _machine_of(one: Judged, machines: Sequence[str]) -> str | None:
    """Find the first of the machines that the wheel is for."""
    assert one.contents
    return next((name for name in machines if tags.is_for_machine(one.contents, name)), None)


def _can_share(first: Judged, second: Judged, machines: Sequence[str]) -> bool:
    assert first.contents and second.contents
    pythons = {tags.only_python(first.contents), tags.only_python(second.contents)} - {None}
    same_machine = _machine_of(first, machines) == _machine_of(second, machines)
    return first.contents.project != second.contents.project and len(pythons) < 2 and same_machine


def _install(
    folder: Path,
    group: Sequence[Judged],
    python: str | None,
    prober: Prober,
    foreign: Toolchain,
    is_locked: bool,
) -> Probe:
    wheels = [one.contents for one in group if one.contents]
    ours = prober.board.python if prober.board else default_python(None)
    of_board = foreign.jetpack.python if prober.emulated and foreign.jetpack else None
    version = next(filter(None, [*map(tags.only_python, wheels), python, of_board]), ours)
    requirements = [str(one.path.resolve()) for one in group]
    options = ["--no-deps"] if is_locked else []
    if not is_locked and any(wheel.project in TORCH_PACKAGES for wheel in wheels):
        requirements.append("numpy")
    context = prober.context
    if board := prober.emulated:
        fetcher = Fetcher(context)
        program = install_emulated(
            folder, requirements, wheels, version, foreign, fetcher, board, options
        )
        return partial(prober.in_environment, program)
    if prober.board:
        program = _install_on(prober.board, folder, requirements, version, context, options)
        return partial(prober.in_environment, program, isolated=True)
    interpreter = provide_python(version, context.workspace.cache / "pythons", context.environ)
    installer.make_environment(folder, interpreter.path, context.environ)
    installer.Installation(requirements, ("--python", folder / "bin/python"), context).run(*options)
    return partial(prober.in_environment, folder / "bin/python", isolated=True)


def _install_on(
    board: RemoteHost,
    folder: Path,
    requirements: Sequence[str],
    python: str,
    context: Context,
    options: Sequence[str],
) -> Path:
    """The board may have no network, so the packages are fetched and unpacked here."""
    base = find_environment(python, board)
    glibc = host_platform(board, ()).symbol_versions["GLIBC"]
    install_for(board.machine, glibc, python, requirements, folder, context, options)
    there = board.call(agent.make_scratch)
    board.call(staging.make_environment, str(base.python), there, with_pip=False)
    environment = find_environment(there, board)
    files = (path for path in folder.rglob("*") if path.is_file())
    board.send({environment.site / path.relative_to(folder): path for path in files})
    return environment.python
