"""Applies fixes to a source tree: all or nothing, and repeatable."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path, PurePosixPath

from jetwheel import process
from jetwheel.build import git
from jetwheel.build.draft import Draft
from jetwheel.build.fixes import Edit, Fix, Situation
from jetwheel.errors import Failed


class Status(str, Enum):
    APPLIED = "applied"
    ALREADY_THERE = "already there"
    NOT_NEEDED = "not needed"
    SKIPPED = "skipped"
    FAILED = "failed"
    WILL_APPLY = "will apply"


@dataclass(frozen=True)
class FixResult:
    fix: Fix
    status: Status
    detail: str = ""

    @property
    def in_effect(self) -> bool:
        return self.status in (Status.APPLIED, Status.ALREADY_THERE, Status.WILL_APPLY)


@dataclass
class _Tally:
    changed: list[str] = field(default_factory=list)
    present: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def predict(fixes: Iterable[Fix], situation: Situation) -> list[FixResult]:
    """Which fixes will apply, from their conditions alone."""
    reasons = [(fix, fix.why_not_needed(situation)) for fix in fixes]
    return [
        FixResult(fix, Status.NOT_NEEDED, reason) if reason else FixResult(fix, Status.WILL_APPLY)
        for fix, reason in reasons
    ]


def apply_fixes(
    source: Path,
    fixes: Iterable[Fix],
    situation: Situation,
    *,
    partial_layout: Mapping[str, str] | None = None,
    dry: bool = False,
) -> list[FixResult]:
    """Apply the fixes. If one fails, or in a dry run, the others come back as `WILL_APPLY`.

    `partial_layout` allows absent files, and maps repository paths to where a wheel ships them.
    """
    draft = Draft(source)
    results = [_try_fix(draft, fix, situation, partial_layout) for fix in fixes]
    if dry or any(result.status is Status.FAILED for result in results):
        return results
    draft.commit({result.fix.name: result.fix.digest for result in results if result.in_effect})
    return [
        FixResult(result.fix, Status.APPLIED, result.detail)
        if result.status is Status.WILL_APPLY
        else result
        for result in results
    ]


def raise_if_failed(results: Iterable[FixResult], source: Path) -> None:
    if failed := [result.fix.name for result in results if result.status is Status.FAILED]:
        raise Failed(
            f"{', '.join(failed)} did not fit {source}, so no file was changed.",
            "Undo your edits to the files named above, or correct or remove that fix. "
            "For a tree that holds only some files, add --partial.",
        )


def _try_fix(
    draft: Draft, fix: Fix, situation: Situation, layout: Mapping[str, str] | None
) -> FixResult:
    if reason := fix.why_not_needed(situation):
        return FixResult(fix, Status.NOT_NEEDED, reason)
    tally = _Tally()
    if fix.diff:
        _try_diff(draft, fix.diff, tally)
    for edit in fix.edits:
        names = _files_for(draft, edit.file, layout or {})
        if not names and (layout is not None or not edit.only_if):
            tally.absent.append(edit.file)
        for name in names:
            _try_edit(draft, edit, name, tally)

    absent = f"absent: {', '.join(dict.fromkeys(tally.absent))}" if tally.absent else ""
    if tally.problems or (absent and layout is None):
        return FixResult(fix, Status.FAILED, "; ".join(filter(None, [*tally.problems, absent])))
    if tally.changed:
        unchanged = not any(map(draft.differs_on_disk, tally.changed))
        # A later fix may change the same file again, so the journal has the last word.
        same_as_before = draft.earlier_fixes.get(fix.name) == fix.digest and all(
            map(draft.was_written_by_us, tally.changed)
        )
        status = Status.ALREADY_THERE if unchanged or same_as_before else Status.WILL_APPLY
        return FixResult(fix, status, absent)
    if tally.present:
        return FixResult(fix, Status.ALREADY_THERE, absent)
    if absent:
        return FixResult(fix, Status.SKIPPED, absent)
    return FixResult(fix, Status.NOT_NEEDED, "these files do not have the flaw")


def _files_for(draft: Draft, pattern: str, layout: Mapping[str, str]) -> list[str]:
    shipped = [
        place + pattern.removeprefix(prefix)
        for prefix, place in layout.items()
        if pattern.startswith(prefix)
    ]
    for candidate in (pattern, *shipped):
        if found := sorted(path for path in draft.root.glob(candidate) if path.is_file()):
            return [path.relative_to(draft.root).as_posix() for path in found]
    return []


def _try_edit(draft: Draft, edit: Edit, name: str, tally: _Tally) -> None:
    text = (draft.read(name) or b"").decode(errors="surrogateescape")
    if edit.done in text:
        tally.present.append(name)
    elif not edit.is_needed_in(text):
        return
    else:
        edited = edit.anchor.sub(edit.replace, text)
        if edit.done not in edited:
            tally.problems.append(f"{name} lacks the text that this fix looks for")
            return
        draft.write(name, edited.encode(errors="surrogateescape"))
        tally.changed.append(name)
    for companion, content in edit.beside.items():
        place = str(PurePosixPath(name).with_name(companion))
        if draft.read(place) is None:
            draft.write(place, content)
            tally.changed.append(place)


def _try_diff(draft: Draft, diff: Path, tally: _Tally) -> None:
    """Let git apply the diff to copies, outside any repository that could swallow it."""
    with tempfile.TemporaryDirectory() as temporary:
        copies = Path(temporary, "tree")
        copies.mkdir()
        env = {**git.environment(), "GIT_CEILING_DIRECTORIES": os.path.realpath(temporary)}
        names = _files_in_diff(diff, copies, env)
        if not names:
            tally.problems.append("it is not a diff that git can read; make it with `git diff`")
            return
        for name in names:
            if (content := draft.read(name)) is not None:
                (copies / name).parent.mkdir(parents=True, exist_ok=True)
                (copies / name).write_bytes(content)

        def git_apply(*flags: str) -> process.Outcome:
            command = ("git", "apply", "--whitespace=nowarn", *flags, diff)
            return process.run(command, cwd=copies, env=env)

        # Reverse first: a diff that only adds lines may well apply a second time.
        if git_apply("--reverse", "--check").ok and not _only_removes(diff, git_apply("--check")):
            tally.present += names
        elif (outcome := git_apply()).ok:
            for name in names:
                draft.write(
                    name, (copies / name).read_bytes() if (copies / name).exists() else None
                )
            tally.changed += names
        elif any("No such file" in line for line in outcome.tail):
            tally.absent += [name for name in names if draft.read(name) is None]
        else:
            tally.problems.append(outcome.last_words(2).replace("\n", "; "))


def _only_removes(diff: Path, forward: process.Outcome) -> bool:
    """Whether the diff still applies and adds nothing, in which case its reverse proves nothing."""
    lines = diff.read_bytes().splitlines()
    return forward.ok and not any(line[:1] == b"+" and line[:3] != b"+++" for line in lines)


def _files_in_diff(diff: Path, cwd: Path, env: Mapping[str, str]) -> list[str]:
    names: list[str] = []
    for direction in ((), ("--reverse",)):  # the reverse names the old side of a rename
        listing = process.output_of(
            ("git", "apply", "--numstat", "-z", *direction, diff), cwd=cwd, env=env
        )
        names += [entry.split("\t", 2)[-1] for entry in (listing or "").split("\0") if entry]
    if any(os.path.isabs(name) or ".." in PurePosixPath(name).parts for name in names):
        return []
    return list(dict.fromkeys(names))
