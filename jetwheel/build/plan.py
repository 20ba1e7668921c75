"""Turns a request into a plan: every setting decided and checked, and nothing changed."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from jetwheel.build import compatibility, git, versioning
from jetwheel.build.fixes import Fix, Situation, load_fixes
from jetwheel.build.jobs import choose_jobs
from jetwheel.build.recipe import Mix, Recipe
from jetwheel.build.settings import (
    DEFAULT,
    Request,
    Setting,
    given,
    is_on,
    merge_switches,
    user_switches,
)
from jetwheel.cluster.settings import scheduler_url
from jetwheel.errors import Refused
from jetwheel.target.arch import Arch, format_arch_list, parse_arch_list
from jetwheel.target.host import Host
from jetwheel.target.jetpack import HOST, Target
from jetwheel.target.releases import PYTHONS, read_python, toolkits_for
from jetwheel.target.toolkit import Toolkit, toolkit_at
from jetwheel.workspace import Tree, Workspace

ALL_PYTHONS = "all"
ENV_BACKENDS = ("uv", "virtualenv", "venv", "conda", "mamba", "micromamba")
_ASSUMED_CUDA = (Version("13.0"), Version("12.6"))


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    host: Host
    workspace: Workspace
    tree: Tree
    target: Target
    mix: Mix
    repo: str
    toolkit: Toolkit | None
    jobs: int
    env_backend: str
    cluster: str | None
    # None keeps upstream's version, or waits for the checkout of a branch.
    version: Version | None
    build_tag: str | None
    choices: tuple[Setting, ...]
    switches: tuple[Setting, ...]
    fixes: tuple[Fix, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def python(self) -> str:
        return self.mix.python

    @property
    def situation(self) -> Situation:
        return Situation(self.mix.release, self.mix.cuda, self.mix.archs)

    @property
    def switch_values(self) -> dict[str, str]:
        return {switch.name: switch.value for switch in self.switches}

    @property
    def jobs_are_users(self) -> bool:
        return any(choice.name == "jobs" and choice.from_user for choice in self.choices)

    @property
    def uses_cuda(self) -> bool:
        return is_on(self.switch_values.get("USE_CUDA", "1"))


@dataclass
class _Planner:
    """Decides one setting at a time, and remembers each one's origin and what to say about it."""

    request: Request
    recipe: Recipe
    host: Host
    choices: list[Setting] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def given(self, name: str, *variables: str, keep_empty: bool = False) -> Setting | None:
        flag = getattr(self.request, name.replace("-", "_"))
        variables = variables or self.recipe.variables.get(name, ())
        return given(name, flag, self.host.environ, *variables, keep_empty=keep_empty)

    def settle(self, name: str, value: object, origin: Setting | str | None) -> None:
        said = origin.origin if isinstance(origin, Setting) else origin or DEFAULT
        self.choices.append(Setting(name, str(value), said))

    def target(self) -> Target:
        chosen = self.given("target", "JETWHEEL_TARGET")
        target, remark = self.host.target(chosen.value if chosen else HOST)
        self.notes += [remark] if remark else []
        self.settle("target", target.name, chosen)
        return target

    def archs(self, target: Target) -> tuple[Arch, ...]:
        if chosen := self.given("arch", "TORCH_CUDA_ARCH_LIST"):
            archs, origin = parse_arch_list(chosen.value, chosen.origin), chosen.origin
        elif target.board:
            archs, origin = (target.board.arch,), f"board {target.board.name}"
        elif self.host.gpus:
            archs, origin = self.host.gpus, "this machine's GPU"
        elif fallback := self.recipe.fallback_arch:
            archs, origin = (fallback,), DEFAULT
            self.notes.append(
                f"No GPU was found and none was set, so this builds for {fallback.sm}."
            )
        else:
            archs, origin = (), "no GPU found"
        self.settle("arch", format_arch_list(archs) or "none", origin)
        return archs

    def _builds_here(self, target: Target) -> bool:
        """Whether this machine's toolkit is the one that counts. Otherwise the tables decide."""
        ours, theirs = self.host.jetpack, target.jetpack
        other_jetpack = ours and theirs and ours.cuda.major != theirs.cuda.major
        return target.machine == self.host.machine and not other_jetpack

    def cuda(self, target: Target, archs: tuple[Arch, ...]) -> tuple[Toolkit | None, Version]:
        chosen = self.given("cuda-home", "CUDA_HOME", "CUDA_PATH")
        toolkit = None
        if self._builds_here(target):
            home = Path(os.path.abspath(os.path.expanduser(chosen.value))) if chosen else None
            toolkit = toolkit_at(home) if home else self.host.toolkit
            if toolkit or home:
                self.settle("cuda-home", toolkit.home if toolkit else home, chosen or "found")
        if toolkit:
            cuda, origin = toolkit.version, "that toolkit's nvcc"
            self.warnings += compatibility.judge_toolkit(cuda, target)
        elif target.jetpack:
            cuda, origin = target.jetpack.cuda, f"JetPack {target.jetpack.version}"
        else:
            known = [toolkits for arch in archs if (toolkits := toolkits_for(arch))]
            fitting = (cuda for cuda in _ASSUMED_CUDA if all(cuda in wanted for wanted in known))
            cuda, origin = next(fitting, _ASSUMED_CUDA[0]), "assumed, since no toolkit was found"
        self.settle("cuda", cuda, origin)
        return toolkit, cuda

    def python(self, target: Target) -> str:
        if chosen := self.given("python"):
            python = read_python(chosen.value)
        elif target.jetpack:
            python = target.jetpack.python
        else:
            python = f"{sys.version_info.major}.{sys.version_info.minor}"
        if python not in PYTHONS:
            raise Refused(
                f"{python!r} is not a Python that jetwheel builds for.",
                f"Choose from {', '.join(PYTHONS)}.",
            )
        self.settle(
            "python",
            python,
            chosen or ("JetPack's own" if target.jetpack else "the running Python"),
        )
        return python

    def ref(self, python: str | None, cuda: Version) -> str:
        chosen = self.given("ref")
        ref = chosen.value if chosen else self.recipe.default_ref(python, cuda)
        if chosen and not git.is_ref_name(ref):
            raise Refused(
                f"{ref!r} ({chosen.origin}) is not a git ref.",
                "Give a tag such as v2.9.1, a branch or a commit.",
            )
        if versioning.version_of_tag(f"v{ref}"):
            self.notes.append(f"{ref} is taken as the tag v{ref}.")
            ref = f"v{ref}"
        self.settle("ref", ref, chosen or f"default for CUDA {cuda} and Python {python}")
        return ref

    def repo(self) -> str:
        chosen = self.given("repo")
        repo = chosen.value if chosen else self.recipe.default_repo
        if chosen and git.is_local_path(repo):
            repo = os.path.abspath(os.path.expanduser(repo))
        self.settle("repo", repo, chosen)
        return repo

    def version(self, mix: Mix, uses_cuda: bool) -> Version | None:
        chosen = self.given("version", keep_empty=True)
        label = versioning.label(mix.cuda if uses_cuda else None, mix.archs)
        version = None
        if chosen and chosen.value:
            version, remarks = versioning.read_version(chosen.value)
            self.notes += remarks
        elif not chosen and (tagged := versioning.version_of_tag(mix.ref)):
            version = versioning.with_label(tagged, label)
        elif not chosen and mix.release and mix.source:
            commit = git.head_commit(mix.source) or ""
            version = versioning.with_label(mix.release, f"git{commit[:7]}.{label}")
        unknown = "upstream's own" if chosen else f"upstream's, plus {label}"
        self.settle("version", version or unknown, chosen or "ref, CUDA and architectures")
        return version

    def build_tag(self) -> str | None:
        if chosen := self.given("build-tag"):
            self.choices.append(chosen)
        return versioning.read_build_tag(chosen.value) if chosen else None

    def jobs(self) -> int:
        jobs, warning = choose_jobs(self.given("jobs", "MAX_JOBS"), self.host.resources)
        self.choices.append(jobs)
        self.warnings += [warning] if warning else []
        return int(jobs.value)

    def env_backend(self) -> str:
        chosen = self.given("env-backend")
        if chosen and chosen.value not in ENV_BACKENDS:
            raise Refused(
                f"{chosen.value!r} cannot make a build environment.",
                f"Choose from {', '.join(ENV_BACKENDS)}.",
            )
        self.choices += [chosen] if chosen else []
        return chosen.value if chosen else ENV_BACKENDS[0]

    def cluster(self) -> str | None:
        if not (chosen := self.given("cluster", "JETWHEEL_CLUSTER")):
            return None
        self.settle("cluster", url := scheduler_url(chosen.value), chosen)
        return url

    def release(self, ref: str, tree: Tree) -> tuple[Version | None, Path | None]:
        source = tree.source if (tree.source / ".git").exists() else None
        release = versioning.version_of_tag(ref) or (
            self.recipe.release_in(source) if source else None
        )
        return release, source


def make_plan(request: Request, recipe: Recipe, host: Host) -> Plan:
    planner = _Planner(request, recipe, host)
    workspace = Workspace.locate(host.environ)
    target = planner.target()
    python = planner.python(target)
    archs = planner.archs(target)
    toolkit, cuda = planner.cuda(target, archs)
    ref = planner.ref(python, cuda)
    repo = planner.repo()
    tree = workspace.tree(recipe.name, ref, target.name)
    release, source = planner.release(ref, tree)

    chosen = user_switches(host.environ, request.set, recipe.renamed_switches)
    _refuse_switches_with_flags(chosen)
    mix = Mix(ref, release, source, python, cuda, archs, target.machine, chosen)
    switches = merge_switches(recipe.default_switches(mix), chosen)
    values = {switch.name: switch.value for switch in switches}
    planner.warnings += compatibility.judge_archs(archs, cuda, target) + recipe.judge(mix, values)
    return Plan(
        recipe=recipe,
        host=host,
        workspace=workspace,
        tree=tree,
        target=target,
        mix=mix,
        repo=repo,
        toolkit=toolkit,
        version=planner.version(mix, is_on(values.get("USE_CUDA", "1"))),
        build_tag=planner.build_tag(),
        jobs=planner.jobs(),
        env_backend=planner.env_backend(),
        cluster=planner.cluster(),
        switches=switches,
        fixes=load_fixes(workspace.patch_folders(recipe.name)),
        choices=tuple(planner.choices),
        notes=tuple(planner.notes),
        warnings=tuple(planner.warnings),
    )


def _refuse_switches_with_flags(chosen: Mapping[str, Setting]) -> None:
    flags = {"TORCH_CUDA_ARCH_LIST": "--arch", "MAX_JOBS": "--jobs", "CUDA_HOME": "--cuda-home"}
    for name in chosen.keys() & flags.keys():
        raise Refused(f"--set does not take {name}.", f"Use {flags[name]}.")


def situation_of(
    source: Path, request: Request, recipe: Recipe, host: Host
) -> tuple[Situation, list[str]]:
    """What is being built in a tree that jetwheel did not clone, and any notes about that."""
    planner = _Planner(request, recipe, host)
    target = planner.target()
    archs = planner.archs(target)
    release = versioning.version_of_tag(request.ref or "") or recipe.release_in(source)
    return Situation(release, planner.cuda(target, archs)[1], archs), planner.notes


def release_and_pythons(
    request: Request, recipe: Recipe, host: Host
) -> tuple[str, tuple[str, ...]]:
    """The one ref that `--python all` builds, and the Pythons that it supports."""
    planner = _Planner(request, recipe, host)
    target = planner.target()
    ref = planner.ref(None, planner.cuda(target, planner.archs(target))[1])
    tree = Workspace.locate(host.environ).tree(recipe.name, ref, target.name)
    if not (pythons := recipe.pythons(*planner.release(ref, tree))):
        raise Refused(
            f"{ref} supports none of Python {', '.join(PYTHONS)}.", "Choose an earlier --ref."
        )
    return ref, pythons
