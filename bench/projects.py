"""Judges real projects for both boards, and counts how many can end on the GPU."""

import json
import os
import subprocess
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bench.cost import HEADING, JETWHEEL, Row, at_least, fact
from jetwheel import logger
from jetwheel.context import Context
from jetwheel.errors import Refused, nearest
from jetwheel.files import read_toml
from jetwheel.recipes.knowledge import bundled
from jetwheel.targets.releases import TORCH_PACKAGES
from jetwheel.words import some
from jetwheel.workspace import WORKFLOW

TARGETS = ("orin-jp6.2", "thor-jp7.0")
COMPLETE, BUILDABLE, BLOCKED = "complete", "needs a build", "blocked"
_SHARE_TO_REACH = 0.8


def measure(flags: list[str]) -> list[Row]:
    """`flags` may be `second`, for the other set, or the names of projects."""
    sets = read_toml(Path(__file__).with_suffix(".toml"))
    known = sets["first"] | sets["second"]
    names = [name for flag in flags or ["first"] for name in sets.get(flag, [flag])]
    if unknown := [name for name in names if name not in known]:
        raise Refused(f"{unknown[0]!r} is not one of the projects.", nearest(unknown[0], known))
    workspace = Context.create().workspace
    rows, counts, cured = [HEADING], Counter[str](), 0
    for name in names:
        for target in TARGETS:
            folder = workspace.cache / "bench/projects" / name
            outcome, packages = _outcome(_judge(known[name], target, folder, workspace.root))
            logger.aside(f"{name} on {target}: {outcome}")
            rows.append((f"{name}, {target}", outcome, "", packages))
            counts[outcome] += 1
            if outcome == BLOCKED and (cure := known[name].get("cures", {}).get(target)):
                answer = _judge(known[name], target, folder / "cured", workspace.root, cure)
                outcome, packages = _outcome(answer)
                rows.append((f"  with {cure}", outcome, "", packages))
                cured += outcome != BLOCKED
    rows += [fact(one.capitalize(), str(counts[one])) for one in (COMPLETE, BUILDABLE, BLOCKED)]
    rows.append(fact("Of those, lifted by one override", str(cured)))
    good = counts[COMPLETE] + counts[BUILDABLE]
    return [*rows, at_least("Complete or buildable", good, round(counts.total() * _SHARE_TO_REACH))]


def _judge(
    project: Mapping[str, Any], target: str, folder: Path, home: Path, override: str | None = None
) -> dict[str, Any]:
    """Run `verify --requirements`, and keep its answer beside the project's file."""
    lines = ["[project]", 'name = "project"', 'version = "0"']
    lines.append(f"requires-python = {json.dumps(project.get('python', '>=3.8'))}")
    lines.append(f"dependencies = {json.dumps(project['requires'])}")
    flags = ["--requirements", "pyproject.toml", "--target", target, "--json"]
    if "extra" in project:
        lines.append(f"optional-dependencies.gpu = {json.dumps(project['extra'])}")
        flags += ["--extra", "gpu"]
    if override:
        flags += ["--overrides", override]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "pyproject.toml").write_text("\n".join(lines) + "\n")
    environ = os.environ | {"JETWHEEL_HOME": str(home), "PYTHONPATH": str(WORKFLOW)}
    command = (*JETWHEEL, "verify", *flags)
    done = subprocess.run(command, cwd=folder, env=environ, stdout=subprocess.PIPE, check=False)
    (folder / f"{target}.json").write_bytes(done.stdout)
    answer: dict[str, Any] = json.loads(done.stdout or '{"error": "It crashed."}')
    return answer


def _outcome(answer: Mapping[str, Any]) -> tuple[str, str]:
    """Give the outcome, and the packages that it is due to."""
    if "error" in answer:
        return BLOCKED, "no set of versions"
    failing = [row for row in answer["wheels"] if not row["ok"] and not row["drops_out"]]
    if stuck := [row["name"] for row in failing if not _is_buildable(row)]:
        return BLOCKED, some(stuck)
    return BUILDABLE if failing else COMPLETE, some(row["name"] for row in failing)


def _is_buildable(row: Mapping[str, Any]) -> bool:
    """An ordinary sdist builds with no recipe. One whose own wheel fails the board may not."""
    has_recipe = row["name"] in TORCH_PACKAGES or bundled().has_recipe(row["name"])
    return row["status"] == "must be built" and (has_recipe or not row["file"].endswith(".whl"))
