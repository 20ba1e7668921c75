"""`libtorch`: a folder for C++ programs, compiled for a triple or taken from a torch wheel."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from jetwheel import logger, recipes
from jetwheel.builder import libtorch, preflight, steps
from jetwheel.builder.build import Build
from jetwheel.builder.choosing import Decisions, choose_checkout
from jetwheel.builder.compile import Compiled, dist_folder
from jetwheel.builder.plan import Plan, make_plan
from jetwheel.builder.resume import BuildFolder
from jetwheel.builder.wanted import Wanted
from jetwheel.commands import Message, Result
from jetwheel.context import Context
from jetwheel.download import Download, is_remote
from jetwheel.errors import Failed, Refused
from jetwheel.files import existing_file, local_path
from jetwheel.options.others import LibtorchOptions
from jetwheel.patching.fixes import NO_CUDA
from jetwheel.process import Command, Log
from jetwheel.recipes.hooks import Job
from jetwheel.recipes.libtorch import (
    LAST_WITH_MOBILE_SCRIPTS,
    cmake_commands,
    linking,
    own_variables,
)
from jetwheel.settings import Setting, from_environment, user_switches
from jetwheel.targets import releases, triples
from jetwheel.targets.jetpack import Target
from jetwheel.verify.findings import Verdict
from jetwheel.verify.libtorch import judge_folder

_NDK_VARIABLES = ("ANDROID_NDK", "ANDROID_NDK_HOME", "ANDROID_NDK_ROOT")
_WITH_FROM_WHEEL = ("from-wheel", "target", "out", "shared", "full", "verbose")
_OF_ANY_TASK = ("offline", "packages", "cluster", "shared-cache")
_OPPOSITES = {
    "lite": "full",
    "shared": "static",
    "distributed": "no-distributed",
    "metal": "no-metal",
    "bitcode": "no-bitcode",
}


@dataclass(frozen=True)
class Commands(Result):
    preview: preflight.Preview
    commands: list[Command]


@dataclass(frozen=True)
class Libtorch(Result):
    folder: Path
    verdict: Verdict
    toolchain_file: Path | None = None
    steps: Sequence[object] = ()

    @property
    def status(self) -> int:
        return 0 if self.verdict.ok else Failed.status


def build(
    options: LibtorchOptions,
    context: Context,
    compile_tree: Callable[[Plan, Log], tuple[Plan, Compiled]],
) -> Result:
    plan = make_plan(_as_build(options, context))
    folder = _output_folder(options, plan.target.name, context)
    if options.dry:
        return Commands(preflight.preview(plan), _commands(plan))
    preflight.require_ready([plan])
    if options.clean and options.build_root:
        BuildFolder(plan.tree.build).require_ours()
    with logger.recording() as shown:
        logger.show(preflight.preview(plan))
        with steps.working_on(plan, plan.target.name) as log:
            if options.clean:
                BuildFolder(plan.tree.build).clear(plan.tree.source)
            plan, compiled = compile_tree(plan, log)
            linked, release = linking.answer(plan.tree.build), plan.config.release or Version("0")
            with libtorch.replacing(folder) as staging:
                libtorch.copy_built(compiled.output, linked, staging)
                triple = triples.triple_named(plan.target.name)
                libtorch.describe(staging, linked, triple, release, compiled.record)
    return Libtorch(folder, judge_folder(folder, None, None), _toolchain_file(plan), shown)


def extract(options: LibtorchOptions, context: Context) -> Result:
    for name, setting in options.given.items():
        if setting.is_explicit and name not in (*_WITH_FROM_WHEEL, *_OF_ANY_TASK):
            raise Refused(
                f"--from-wheel compiles nothing, so it takes no --{name}.", "Leave that out."
            )
    source = Download.parse(options.from_wheel or "")
    if not is_remote(source.location):
        existing_file(source.location, "--from-wheel")
    if options.dry:
        return Message([f"Would take a shared libtorch from {source}."])
    wheel = context.download(source)
    torch = libtorch.read_torch_wheel(wheel, options.target)
    folder = _output_folder(options, torch.triple.name, context)
    libtorch.extract(torch, folder)
    return Libtorch(folder, judge_folder(folder, None, None))


def _as_build(options: LibtorchOptions, context: Context) -> Build:
    recipe, host, decided = recipes.libtorch(), context.host, Decisions()
    triple = triples.triple_named(options.target or triples.linux_triple(host.machine).name)
    decided.settle("target", triple.name, options.given.get("target") or "this machine")
    default = releases.default_ref(None, Version("13.0"))
    if triple.family.is_mobile:
        default = LAST_WITH_MOBILE_SCRIPTS
    wanted = Wanted(recipe, ref=options.ref, repo=options.repo)
    source = choose_checkout(context, recipe, wanted, Setting("ref", default), decided)
    if options.build_root:
        decided.settle("build-root", options.build_root, options.given["build-root"])
    return Build(
        context=context,
        options=options,
        recipe=recipe,
        source=replace(source, update=options.update),
        target=Target(triple.name, triple.machine, None, None),
        python=f"{sys.version_info.major}.{sys.version_info.minor}",  # it only generates code
        cuda=NO_CUDA,
        switches=user_switches(host.environ, options.set, recipe.renamed_switches),
        features=_features(options, context),
        build_root=options.build_root,
        settings=decided.settings,
        notes=tuple(decided.notes),
    )


def _features(options: LibtorchOptions, context: Context) -> dict[str, Setting]:
    given, names = options.given, (*triples.options(), "build-type", "api-level", "verbose")
    features = {name: given[name] for name in names if name in given}
    for name, opposite in _OPPOSITES.items():
        if name in given and opposite in given:
            raise Refused(f"--{name} and --{opposite} contradict each other.", "Give one of them.")
        if opposite in given:
            features[name] = replace(given[opposite], value="no")
    if ndk := from_environment("ndk", _NDK_VARIABLES, context.host.environ):
        features["ndk"] = replace(ndk, value=str(local_path(ndk.value).absolute()))
    return features


def _output_folder(options: LibtorchOptions, triple: str, context: Context) -> Path:
    folder = options.out or context.workspace.root / "target" / triple
    libtorch.require_replaceable(folder)
    return folder


def _toolchain_file(plan: Plan) -> Path | None:
    return plan.tree.cross_folder / "toolchain.cmake" if plan.toolchain else None


def _commands(plan: Plan) -> list[Command]:
    """Give the commands as a person would type them."""
    python = plan.tree.python_link / "bin/python"
    job = Job(plan.config, plan.switches, python, dist_folder(plan), plan.jobs, {})
    configure, build = cmake_commands(job)
    if toolchain := _toolchain_file(plan):
        needs = plan.hooks.cross_needs(plan.config, plan.switch_values)
        entries = {"CMAKE_TOOLCHAIN_FILE": toolchain, **needs.cache_entries}
        configure = (*configure, *(f"-D{name}={value}" for name, value in entries.items()))
    variables = [f"{name}={value}" for name, value in own_variables(plan.switch_values).items()]
    return [(*variables, *configure), build]
