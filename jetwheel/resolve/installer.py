"""Installs packages with uv."""

import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jetwheel import logger, ownership, process
from jetwheel.context import Context
from jetwheel.errors import Failed
from jetwheel.files import load_state, save_state
from jetwheel.indexes import FALLBACK, Indexes
from jetwheel.ownership import INSTALL_ORIGIN, INSTALL_STAMP
from jetwheel.resolve import uv
from jetwheel.targets.releases import TORCH_PACKAGES

_STAMP_FORMAT = 1


@dataclass(frozen=True)
class Installation:
    """One `uv pip install`. `where` holds uv's own arguments, such as `--python PATH`.

    The projects in `leave_out` are not installed, even where a package depends on them.
    """

    requirements: Sequence[str]
    where: Sequence[str | Path]
    context: Context
    log: process.Log | None = None
    leave_out: Sequence[str] = ()

    @property
    def _indexes(self) -> Indexes:
        prefix = None
        if "--python" in self.where:
            prefix = Path(self.where[self.where.index("--python") + 1]).parent.parent
        return self.context.indexes_for(prefix=prefix)

    def run(self, *options: str) -> bool:
        """Install, and return whether the fallback index was needed."""
        indexes = self._indexes
        try:
            self._run_uv(indexes, *options)
            return False
        except Failed as failure:
            failures = [failure]
        if not isinstance(failures[0], uv.NeedsLogin) and not self.context.offline:
            if indexes.fallback:
                uv.require_logins(indexes, self.context.environ)
            for others, remark in indexes.fallbacks():
                try:
                    self._run_uv(others, *options, bars_torch=True)
                except Failed as failure:
                    failures.append(failure)
                    if isinstance(failure, uv.NeedsLogin):
                        break
                else:
                    if "--dry-run" not in options:
                        logger.note(remark)
                    return True
        raise self._failure(failures[0], failures[-1])

    def _run_uv(self, indexes: Indexes, *options: str, bars_torch: bool = False) -> None:
        with tempfile.TemporaryDirectory() as temporary:
            command = ["pip", "install", *self.where, *options]
            if self.leave_out:
                never = Path(temporary, "overrides.txt")
                never.write_text("".join(f"{uv.never(name)}\n" for name in self.leave_out))
                command += ["--overrides", never.as_uri()]
            if bars_torch:  # the fallback's torch is not the one that the user's index stands for
                wheels = [Path(text).name for text in self.requirements if text.endswith(".whl")]
                names = set(TORCH_PACKAGES) - {name.partition("-")[0] for name in wheels}
                barred = Path(temporary, "constraints.txt")
                barred.write_text("".join(f"{name}<0\n" for name in sorted(names)))
                # A flag would hide the variable.
                for file in (
                    barred.as_uri(),
                    *self.context.environ.get("UV_CONSTRAINT", "").split(),
                ):
                    command += ["--constraints", file]
            uv.run(
                (*command, "--", *self.requirements), indexes, self.context.environ, log=self.log
            )

    def _failure(self, first: Failed, last: Failed) -> Failed:
        if isinstance(last, uv.NeedsLogin):
            cure = last.cure
        elif self.context.offline:
            cure = uv.FETCH_FIRST
        elif any(f"{name}<0" in last.cause for name in TORCH_PACKAGES):
            cure = (
                "torch and its libraries never come from a fallback index. Give their wheels too."
            )
        elif isinstance(last, uv.Unsatisfiable):
            cure = f"Add it to your index, or name an index to fall back to in {FALLBACK}."
        else:
            cure = "Check the network, then run the same command. For a mirror, give --packages."
        causes = dict.fromkeys("\n".join(one.cause.splitlines()[-12:]) for one in (first, last))
        said = "\nThen, from the fallback index:\n".join(causes)
        return Failed(f"Could not install {', '.join(self.requirements)}:\n{said}", cure)

    def fill(self, folder: Path) -> None:
        """Install, and note in `folder` which indexes its packages came from."""
        self._note_origin(folder, fell_back=self.run())

    def _note_origin(self, folder: Path, *, fell_back: bool) -> None:
        origin = {"indexes": self._indexes.identity, "fell_back": fell_back}
        save_state(folder / INSTALL_ORIGIN, _STAMP_FORMAT, origin)

    def has_other_origin(self, folder: Path) -> bool:
        """Whether a filled folder must be made again, as its packages now come from elsewhere."""
        origin, indexes = load_state(folder / INSTALL_ORIGIN, _STAMP_FORMAT), self._indexes
        has_changed = bool(origin) and origin.get("indexes") != indexes.identity
        if self.context.offline:
            return has_changed and self._is_possible(indexes)
        if has_changed:
            self._require_possible()
            return True
        if origin:
            return bool(origin.get("fell_back")) and self._is_possible(indexes)
        # Earlier releases noted no origin, and fell back unasked. Making the folder again could
        # cost a compile, so it stays if the user's indexes have each of its releases.
        held = replace(self, requirements=_releases_in(folder))
        is_private = indexes.main or indexes.no_index
        if is_private and held.requirements and not held._is_possible(indexes, "--no-deps"):
            self._require_possible()
            return True
        self._note_origin(folder, fell_back=False)
        return False

    def _is_possible(self, indexes: Indexes, *options: str) -> bool:
        try:
            self._run_uv(indexes, "--dry-run", "--reinstall", *options)
        except Failed:
            return False
        return True

    def _require_possible(self) -> None:
        """Try the install first, so that a mistyped index does not remove a folder that works."""
        self.run("--dry-run", "--reinstall")


def _releases_in(folder: Path) -> list[str]:
    """Pins of the packages that came from an index."""
    found = [*folder.glob("*.dist-info"), *folder.glob("lib/*/site-packages/*.dist-info")]
    return [one.stem.replace("-", "==") for one in found if not (one / "direct_url.json").exists()]


def make_environment(
    folder: Path,
    python: Path,
    environ: Mapping[str, str],
    log: process.Log | None = None,
    backend: str = "uv",
) -> None:
    makers: dict[str, process.Command] = {
        "virtualenv": (sys.executable, "-m", "virtualenv", "--no-seed", "--python", python),
        "venv": (python, "-m", "venv", "--without-pip"),
    }
    maker = makers.get(backend) or (uv.program(), "venv", "--no-project", "--python", python)
    if not (outcome := process.run((*maker, folder), env=environ, log=log)).ok:
        raise Failed(
            f"Could not make an environment of {python}:\n{outcome.last_words()}",
            "Use the default backend, uv; virtualenv no longer makes 3.8 and 3.9 environments.",
        )


def install_python(
    request: str, folder: Path, environ: Mapping[str, str], log: process.Log | None
) -> process.Outcome:
    command = (uv.program(), "python", "install", "--no-bin", "--install-dir", folder, request)
    return process.run(command, env=environ, log=log)


def managed_python(version: str, environ: Mapping[str, str]) -> Path | None:
    """Find a Python that the user has had uv install."""
    command = (uv.program(), "python", "find", "--no-project", "--managed-python", version)
    found = process.output_of(command, env=environ)
    return Path(found.strip()) if found else None


def holds(folder: Path, contents: object) -> bool:
    """Whether an install of exactly `contents` into `folder` ran to its end."""
    return load_state(folder / INSTALL_STAMP, _STAMP_FORMAT).get("contents") == contents


def mark_complete(folder: Path, contents: object) -> None:
    save_state(folder / INSTALL_STAMP, _STAMP_FORMAT, {"contents": contents})


def provide_folder(
    folder: Path,
    requirements: list[str],
    context: Context,
    log: process.Log | None = None,
    options: Sequence[str] = (),
) -> None:
    """Unpack packages that hold programs, not Python code, into a folder that builds share."""
    where = ("--python", sys.executable, "--target", str(folder), *options)
    job = Installation(requirements, where, context, log)
    fill_once(folder, requirements, lambda: job.fill(folder), job.has_other_origin)


def fill_once(
    folder: Path,
    contents: object,
    fill: Callable[[], None],
    is_outdated: Callable[[Path], bool] = lambda _folder: False,
) -> None:
    import filelock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_name(f".{folder.name}.lock")):
        if not holds(folder, contents) or is_outdated(folder):
            ownership.clear(folder)
            fill()
            mark_complete(folder, contents)
