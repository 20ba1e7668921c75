"""`verify --run`: installs each set of wheels in a throwaway environment and probes it."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from jetwheel.build import installer
from jetwheel.build.interpreter import provide_python
from jetwheel.errors import Failed
from jetwheel.process import Say, silent
from jetwheel.target.host import Host
from jetwheel.verify import tags
from jetwheel.verify.findings import Finding, errors_among
from jetwheel.verify.judge import Judged, python_of
from jetwheel.verify.platform import host_platform
from jetwheel.verify.running import CHECK, Prober
from jetwheel.workspace import Workspace


def modules_of(group: Sequence[Judged]) -> list[str]:
    projects = [one.contents.project.replace("-", "_") for one in group if one.contents]
    # A companion's trials are part of torch's.
    return sorted({*projects, *["torch"] * any(name.startswith("torch") for name in projects)})


def runnable_sets(judged: Sequence[Judged], host: Host) -> Iterator[list[Judged]]:
    """Wheels that can share an environment. One that cannot be run here is told so instead."""
    sets: list[list[Judged]] = []
    here = host_platform(host, ())
    for one in judged:
        if not one.contents or any(
            f.check == "integrity" for f in errors_among(one.verdict.findings)
        ):
            one.verdict.findings.append(
                Finding(CHECK, "info", "Not run, because the file is damaged.")
            )
        elif errors_among(tags.check_machine(one.contents, here)):
            one.verdict.findings.append(
                Finding(
                    CHECK,
                    "error",
                    f"Not run: it is not for this machine ({host.machine}).",
                    "Use --run on the board, or leave it out.",
                )
            )
        else:
            home = next(
                (group for group in sets if all(_can_share(one, other) for other in group)), None
            )
            if home:
                home.append(one)
            else:
                sets.append([one])
    yield from sets


def _can_share(first: Judged, second: Judged) -> bool:
    assert first.contents and second.contents
    pythons = {python_of(first.contents), python_of(second.contents)} - {None}
    return first.contents.project != second.contents.project and len(pythons) < 2


def try_in_new_environment(
    group: Sequence[Judged], python: str | None, prober: Prober, say: Say = silent
) -> list[Finding]:
    exact = (python_of(one.contents) for one in group if one.contents)
    version = next(
        filter(None, exact), python or f"{sys.version_info.major}.{sys.version_info.minor}"
    )
    modules = modules_of(group)
    requirements = [str(one.path.resolve()) for one in group] + ["numpy"] * ("torch" in modules)
    with tempfile.TemporaryDirectory(prefix="jetwheel-run-") as temporary:
        environment = Path(temporary, "env")
        try:
            interpreter = provide_python(
                version, Workspace.locate(prober.environ).cache / "pythons", prober.environ
            )
            installer.make_environment(environment, interpreter.path, prober.environ)
            installer.install(
                requirements, ("--python", environment / "bin/python"), prober.environ, say=say
            )
        except Failed as failure:
            return [Finding(CHECK, "error", failure.cause, failure.cure)]
        return prober.in_environment(environment / "bin/python", modules, isolated=True)
