"""Runs every check that needs only the files, for one platform or for all boards."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from packaging.version import Version

from jetwheel.errors import Damaged
from jetwheel.files import fingerprint, sha256_of
from jetwheel.recipes.knowledge import Knowledge
from jetwheel.targets.jetpack import board_targets, verify_targets
from jetwheel.verify.checks import (
    gpu_code,
    importing,
    integrity,
    libraries,
    newer_libraries,
    symbols,
    tags,
    variants,
)
from jetwheel.verify.findings import (
    BOARDS,
    DISTRIBUTED,
    GPU_CODE,
    INTEGRITY,
    VERSION,
    Finding,
    Verdict,
    failures_among,
)
from jetwheel.verify.platform import Platform, board_platform
from jetwheel.verify.policy import Policy, waived
from jetwheel.wheel.contents import Contents, Origin, read_contents
from jetwheel.wheel.installed import is_editable
from jetwheel.wheel.metadata import WheelName


@dataclass(frozen=True)
class Question:
    """What to judge for. With no platform: which of the `candidates`, or of all boards, fit."""

    platform: Platform | None
    python: str | None = None
    version: Version | None = None
    policy: Policy = field(default_factory=Policy)
    candidates: tuple[Platform, ...] = ()
    # In place of the platforms' own, which by default lacks the user's recipes.
    knowledge: Knowledge | None = None
    # The files that are known, by their hashes, to be as an index published them.
    published: frozenset[Path] = frozenset()
    # The packages whose CPU-only wheel the user has accepted.
    cpu_accepted: frozenset[str] = frozenset()

    @property
    def platforms(self) -> tuple[Platform, ...]:
        if self.platform:
            return (self.platform,)
        return self.candidates or tuple(map(board_platform, verify_targets().values()))

    @property
    def target_name(self) -> str | None:
        if self.platform or self.candidates:
            return ",".join(platform.target_name for platform in self.platforms)
        return None


@dataclass(frozen=True)
class Judged:
    path: Path
    verdict: Verdict
    contents: Contents | None


@cache
def checks_fingerprint() -> str:
    """Hash the code and the tables behind a verdict, so that a stored verdict can expire."""
    package = Path(__file__).parents[1]
    folders = (package / name for name in ("verify", "wheel", "targets"))
    files = (path for folder in folders for path in folder.rglob("*.*") if path.suffix != ".pyc")
    return fingerprint(sorted(sha256_of(path) for path in files if path.is_file()))[:16]


def judge(paths: Sequence[Path], question: Question) -> list[Judged]:
    """Judge wheels or installed .dist-info folders, alone and against each other."""
    judged = [_read(path) for path in paths]
    at_hand = _libraries_by_project([one.contents for one in judged if one.contents])
    packages = [
        (one.verdict, one.contents) for one in judged if one.contents and one.verdict.judged
    ]
    torches = [
        contents
        for _, contents in packages
        if contents.project == "torch" and not contents.is_stand_in
    ]
    for one in judged:
        one.verdict.target, one.verdict.python = question.target_name, question.python
    for verdict, contents in packages:
        partners = [torch for torch in torches if _could_pair(contents, torch)]
        against = [list(symbols.check_against_torch(contents, torch)) for torch in partners]
        if against:
            verdict.findings += sorted(against, key=len)[0]  # the torch that suits it best
        _check(verdict, contents, question, at_hand)
    return judged


def _libraries_by_project(packages: Sequence[Contents]) -> dict[str, frozenset[str]]:
    names: dict[str, frozenset[str]] = {}
    for contents in packages:
        # One without any, such as a metapackage, may bring them through its dependencies.
        if own := contents.library_names:
            names[contents.project] = names.get(contents.project, frozenset()) | own
    return names


def _could_pair(extension: Contents, torch: Contents) -> bool:
    """Whether both could be in one environment, by their Pythons and their machines."""
    matches = (re.fullmatch("cp3([0-9]{1,2})", tag.interpreter) for tag in torch.tags)
    pythons = [f"3.{match[1]}" for match in matches if match]
    same_python = not pythons or any(
        tags.tag_takes_python(tag, python) for tag in extension.tags for python in pythons
    )
    ours, theirs = ({one.machine for one in wheel.libraries} for wheel in (extension, torch))
    same_machine = not ours or not theirs or bool(ours & theirs)
    return extension.project != "torch" and same_python and same_machine


def _read(path: Path) -> Judged:
    verdict, name, contents = Verdict(str(path)), None, None
    is_unlisted = path.is_dir() and not (path / "RECORD").exists()
    if is_unlisted or path.suffix in (".egg-info", ".egg-link"):
        reason = "It has no list of its files, as when apt or setup.py installed it"
        _not_judged(verdict, reason, "To judge it, install it with pip.")
        return Judged(path, verdict, None)
    try:
        with (origin := Origin(path)).open() as files:
            try:
                name = None if path.is_dir() else WheelName.parse(path.name)
            except Damaged as error:
                verdict.findings.append(VERSION.error(error.cause, error.cure))
            contents = replace(read_contents(files, name), origin=origin)
    except Damaged as error:
        verdict.findings.append(INTEGRITY.error(error.cause, error.cure))
    except OSError as error:
        verdict.findings.append(INTEGRITY.error(f"It cannot be read: {error}."))
    else:
        verdict.build_record = contents.build_record
        if is_editable(path):
            cure = "To judge it, build its wheel with `pip wheel --no-deps`, and verify that."
            _not_judged(
                verdict, "It is an editable install, whose code is in no list of files", cure
            )
    return Judged(path, verdict, contents)


def _not_judged(verdict: Verdict, reason: str, cure: str) -> None:
    verdict.judged = False
    verdict.findings.append(INTEGRITY.warning(f"{reason}, so it was not judged.", cure))


def _check(
    verdict: Verdict, contents: Contents, question: Question, at_hand: Mapping[str, frozenset[str]]
) -> None:
    def findings(platform: Platform) -> list[Finding]:
        packages = {**at_hand, **platform.packages}
        knowledge = question.knowledge or platform.knowledge
        platform = replace(platform, packages=packages, knowledge=knowledge)
        found = findings_on(platform, contents, question.python)
        if contents.project in question.cpu_accepted:
            found = [waived(one) if one.cpu_only else one for one in found]
        return question.policy.waive(found)

    verdict.findings += [
        *integrity.check_integrity(contents, is_published=Path(verdict.file) in question.published),
        *integrity.check_version(contents, question.version),
    ]
    question.policy.apply(verdict)
    if question.platform:
        verdict.findings += findings(question.platform)
    else:
        results = {platform.name: findings(platform) for platform in question.platforms}
        survey(verdict, results, of_all_boards=not question.candidates)
    verdict.python = question.python or _python_on(question.platforms, contents)
    verdict.findings += _check_distributed(contents)


def _python_on(platforms: Sequence[Platform], contents: Contents) -> str | None:
    """The Python that would import it, if that is the same on all the platforms."""
    pythons = {tags.importing_python(contents, platform, None) for platform in platforms}
    return pythons.pop() if len(pythons) == 1 else None


def findings_on(platform: Platform, contents: Contents, python: str | None = None) -> list[Finding]:
    if contents.is_stand_in:  # what is known of the real package does not hold for it
        return []
    loaded = variants.loaded_libraries(contents, platform)
    own_python = tags.importing_python(contents, platform, python)
    imported = importing.model_import(contents, loaded, platform, own_python)
    findings = [
        *tags.check_machine(imported),
        *tags.check_python(imported, python),
        *gpu_code.check_gpu_code(imported),
        *libraries.check_libraries(imported),
        *symbols.check_symbols(imported),
        *newer_libraries.check_newer_libraries(imported),
    ]
    if contents.is_readable:
        findings += symbols.check_undefined(imported)
    if idle := platform.knowledge.facts(contents.project).idle:
        return [_of_idle(finding, idle.why) for finding in findings]
    return findings


def _of_idle(finding: Finding, why: str) -> Finding:
    """Such a library must load, but its kernels and plugins are never used on a Jetson."""
    is_harmless = finding.level == "warning" or finding.check == GPU_CODE.name
    if finding.apt_packages or (finding.level != "info" and is_harmless):
        return Finding(finding.check, "info", f"{finding.message} {why}")
    return finding


def survey(verdict: Verdict, results: dict[str, list[Finding]], *, of_all_boards: bool) -> None:
    """Say which targets it fits, and what was found on them.

    Of all boards, only each board's best JetPack is shown.
    """
    failures = {name: failures_among(own, strict=verdict.strict) for name, own in results.items()}
    fits = [name for name in results if not failures[name]]
    verdict.fits = fits if verdict.ok else []
    shown = (
        _best_of_each_board(fits or list(board_targets()), failures)
        if of_all_boards
        else list(results)
    )
    for finding in dict.fromkeys(finding for name in shown for finding in results[name]):
        where = [name for name in shown if finding in results[name]]
        prefix = "" if where == shown else f"On {', '.join(where)}: "
        verdict.findings.append(replace(finding, message=prefix + finding.message))
    if not fits and of_all_boards:
        verdict.findings.append(
            BOARDS.error("It fits no Jetson.", "To judge it for this machine, give --arch.")
        )
    elif verdict.fits:
        others = ", ".join(name for name in results if name not in fits)
        verdict.findings.append(
            BOARDS.info(
                f"It fits {', '.join(fits)}.",
                f"It does not fit {others}; --target says why." if others else None,
            )
        )


def _best_of_each_board(names: list[str], failures: dict[str, list[Finding]]) -> list[str]:
    best = []
    for board in dict.fromkeys(name.partition("-")[0] for name in names):
        own = [name for name in reversed(names) if name.startswith(board)]
        best.append(min(own, key=lambda name: len(failures[name])))
    return best


def _check_distributed(contents: Contents) -> Iterator[Finding]:
    cores = [
        one for one in contents.libraries if one.name.startswith("libtorch") and not one.damage
    ]
    if contents.project == "torch" and cores and not any(one.has_distributed for one in cores):
        yield DISTRIBUTED.info(
            "torch.distributed is left out, and many libraries import it even on one device.",
            "If one of yours does, build with USE_DISTRIBUTED=1 (Gloo needs no NCCL).",
        )
