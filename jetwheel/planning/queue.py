"""One request becomes a queue of plans: for each target and Python, in order of need."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from jetwheel import recipes
from jetwheel.errors import Failed, Refused
from jetwheel.planning import preflight
from jetwheel.planning.packages import queue as package_queue
from jetwheel.planning.plan import ALL_PYTHONS, Plan, make_plan, release_and_pythons
from jetwheel.process import Say, silent
from jetwheel.recipes.recipe import Recipe
from jetwheel.settings import ListedValue, Request, given
from jetwheel.targets.host import Host
from jetwheel.targets.releases import PYTHONS
from jetwheel.wheel.versioning import version_of_tag

_FOR_ALL = ("USE_CUDA", "CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "CUDAHOSTCXX", "DEBUG")


@dataclass
class Attempt:
    """The build of one wheel, filled in as it goes."""

    python: str
    seconds: float = 0
    log: Path | None = None
    wheel: Path | None = None
    failure: Failed | None = None
    package: str = ""
    target: str = ""


@dataclass(frozen=True)
class Queue:
    plans: tuple[Plan, ...]
    # With --python all, the Pythons that could not be planned. They do not stop the others.
    refused: tuple[Attempt, ...] = ()


def plan_queue(
    request: Request,
    host: Host,
    *,
    update: bool = False,
    keep: bool = False,
    gpu_optional: bool = False,
    say: Say = silent,
) -> Queue:
    """Planning a package takes its source, which only with `keep` stays in the workspace.

    With `gpu_optional`, a package that has no recipe and no CUDA file may be built without CUDA.
    """
    plans: list[Plan] = []
    refused = []
    requests = [
        one for each in one_per_target(request, host) for one in _one_per_python(each, host)
    ]
    with ExitStack() as cleanup:
        specs = package_queue.read_specs(request)
        locator = package_queue.locator(request, host, cleanup, keep, update, say)
        for each in requests:
            try:
                if specs:
                    stack = _plans_for_one_python(each, host) if each.with_ else []
                    found = package_queue.plans(each, specs, host, locator, gpu_optional, stack)
                    if request.python == ALL_PYTHONS:
                        preflight.require_torch_for_packages(found)
                    plans += found
                else:
                    plans += _plans_for_one_python(each, host)
            except Refused as refusal:
                if request.python != ALL_PYTHONS:
                    raise
                refused.append(Attempt(each.python or "", failure=refusal))
    if plans and specs:  # all means all that the packages and their torch support
        for attempt in refused:
            say(f"Python {attempt.python} is left out: {attempt.failure and attempt.failure.cause}")
        refused = []
    if not plans and (failure := refused[-1 if specs else 0].failure):
        raise failure
    # A branch moves once, so that all its wheels come from one commit.
    trees = [plan.tree for plan in plans]
    moving = {trees.index(tree) for tree in trees if update}
    return Queue(tuple(replace(p, update=i in moving) for i, p in enumerate(plans)), tuple(refused))


def one_per_target(request: Request, host: Host) -> list[Request]:
    chosen = given("target", request.target, host.environ, "JETWHEEL_TARGET")
    # "Orin Nano, JetPack 6.2" is one target.
    if not chosen or len(parts := re.split(r"(?i),(?!\s*(?:jetpack|jp))", chosen.value)) == 1:
        return [request]
    names = [name.strip() for name in parts if name.strip()] or [chosen.value]
    distinct = {host.target(name)[0].name: name for name in names}
    return [replace(request, target=ListedValue(name, chosen.origin)) for name in distinct.values()]


def plan_to_clone_first(request: Request, host: Host, *, update: bool) -> Plan | None:
    """The first project's plan, if only its checkout can say what else the queue holds."""
    if request.package and not request.with_:
        return None
    first, *others = split(request, recipes.recipe_named)
    recipe = recipes.recipe_named(first.project)
    if recipe.needs_torch or not (others or request.python == ALL_PYTHONS):
        return None
    ref, pythons = release_and_pythons(first, recipe, host)
    if request.python == ALL_PYTHONS:
        is_open = pythons == PYTHONS or not version_of_tag(ref)
        first = replace(first, ref=ref, python=pythons[-1])
    else:
        is_open = not version_of_tag(ref)
    return replace(make_plan(first, recipe, host), update=update) if is_open else None


def _one_per_python(request: Request, host: Host) -> list[Request]:
    if request.python != ALL_PYTHONS:
        return [request]
    if request.package and not request.with_:
        return [replace(request, python=python) for python in PYTHONS]
    first = split(request, recipes.recipe_named)[0]
    recipe = recipes.recipe_named(first.project)
    ref, pythons = release_and_pythons(first, recipe, host)
    if recipe.needs_torch:  # each Python's torch decides its ref
        return [replace(request, python=python) for python in pythons]
    return [replace(request, ref=ref, python=python) for python in pythons]


def _plans_for_one_python(request: Request, host: Host) -> list[Plan]:
    plans: list[Plan] = []
    torch = None
    for part in split(request, recipes.recipe_named):
        plans.append(plan := make_plan(part, recipes.recipe_named(part.project), host, torch))
        torch = plan.pending_torch or torch
    return plans


def split(request: Request, recipe_named: Callable[[str], Recipe]) -> list[Request]:
    """In the order of building. With --torch there is no torch to build."""
    main = recipe_named(request.project)
    names = [name for text in request.with_ for name in text.replace(",", " ").split()]
    others = list(dict.fromkeys(recipe for recipe in map(recipe_named, names) if recipe != main))
    if any(not recipe.needs_torch for recipe in others) or (
        others and main.package != "torch" and not main.needs_torch
    ):
        raise Refused(
            f"{main.name} cannot be built --with {', '.join(names)}.",
            "--with adds projects to a build of PyTorch, as in --with vision,audio.",
        )
    builds_torch = not main.needs_torch and not request.torch
    if request.torch and not main.needs_torch and not others:
        raise Refused(
            "--torch names a torch to build on, and nothing is to be built on it.",
            "Add --with vision,audio. To choose the torch to build, use --ref.",
        )
    if request.torch and not main.needs_torch and (request.ref or request.repo):
        raise Refused(
            "With --torch no torch is built, so --ref and --repo would do nothing.",
            "To choose torchvision's, use --project vision, or TORCHVISION_BRANCH.",
        )
    further = [
        replace(
            request,
            project=recipe.name,
            ref=None,
            repo=None,
            version=None,
            with_=request.with_ if builds_torch else (),
            set=tuple(
                text
                for text in request.set
                if text.partition("=")[0] in (*recipe.own_switches, *_FOR_ALL)
            ),
        )
        for recipe in others
    ]
    if request.torch and not main.needs_torch:
        return further
    theirs = {name for recipe in others for name in recipe.own_switches} - {*main.own_switches}
    own = tuple(text for text in request.set if text.partition("=")[0] not in theirs)
    return [replace(request, set=own, with_=()), *further]
