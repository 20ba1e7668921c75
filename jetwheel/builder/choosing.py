"""Decides what a build is made of, one setting at a time, and remembers each one's origin."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.version import Version

from jetwheel import recipes
from jetwheel.builder import compatibility
from jetwheel.builder.build import Build
from jetwheel.builder.wanted import Wanted
from jetwheel.context import Context
from jetwheel.errors import Refused
from jetwheel.options.building import BuildOptions
from jetwheel.recipes.recipe import Recipe
from jetwheel.settings import DEFAULT, Setting, from_environment, strongest, user_switches
from jetwheel.source import git, remote
from jetwheel.source.sources import Checkout, Copy, Source
from jetwheel.targets import releases
from jetwheel.targets.arch import Arch, format_arch_list, parse_arch_list
from jetwheel.targets.jetpack import Target, default_python
from jetwheel.targets.releases import PYTHONS, public_release, toolkits_for
from jetwheel.targets.toolkit import Toolkit, toolkit_at
from jetwheel.toolchain import base_torch, tensorrt
from jetwheel.toolchain.base_torch import BaseTorch
from jetwheel.toolchain.tensorrt import TensorRt
from jetwheel.wheel.installed import find_environment
from jetwheel.wheel.versioning import version_of_tag

_ASSUMED_CUDA = (Version("13.0"), Version("12.6"))


@dataclass
class Decisions:
    """Settings with their origins, and the remarks that deciding them has led to."""

    settings: dict[str, Setting] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def settle(self, name: str, value: object, origin: Setting | str | None) -> None:
        if isinstance(origin, Setting):
            self.settings[name] = replace(origin, name=name, value=str(value))
        else:
            self.settings[name] = Setting(name, str(value), origin or DEFAULT)


def given_torch(context: Context, options: BuildOptions) -> BaseTorch | None:
    return base_torch.read_choice(options.torch, context.workspace) if options.torch else None


def choose_python(context: Context, options: BuildOptions, target: Target) -> Setting:
    asked, torch = options.given.get("python"), given_torch(context, options)
    if asked and isinstance(options.python, Path):
        own = find_environment(str(options.python), context.host)
        python = replace(asked, value=own.version)
    elif asked:
        python = replace(asked, value=str(options.python))
    elif torch and torch.python:
        python = Setting("python", torch.python, "the torch wheel's")
    else:
        origin = "JetPack's own" if target.jetpack else "the running Python"
        python = Setting("python", default_python(target.jetpack), origin)
    if python.value not in PYTHONS:
        raise Refused(
            f"{python.value!r} is not a Python that jetwheel builds for.",
            f"Choose from {', '.join(PYTHONS)}.",
        )
    return python


def choose_checkout(
    context: Context, recipe: Recipe, wanted: Wanted, default: Setting, decided: Decisions
) -> Checkout:
    """Decide a project's repository and ref."""
    repo, chosen_repo = recipe.repo, _flag_or_variable(context, recipe, "repo", wanted.repo)
    if chosen_repo:
        repo = chosen_repo.value
        if git.is_local_path(repo):
            repo = os.path.abspath(os.path.expanduser(repo))
    chosen = _flag_or_variable(context, recipe, "ref", wanted.ref) or default
    ref = chosen.value
    if not git.is_ref_name(ref):
        raise Refused(
            f"{ref!r} ({chosen.origin}) is not a git ref.",
            "Give a tag such as v2.9.1, a branch or a commit.",
        )
    own_repo = repo if chosen_repo else None
    if version_of_tag(f"v{ref}") and not _exists_as_typed(context, recipe, ref, own_repo):
        decided.notes.append(f"{ref} is taken as the tag v{ref}.")
        ref = f"v{ref}"
    decided.settle("ref", ref, chosen)
    decided.settle("repo", repo, chosen_repo)
    return Checkout(repo, ref)


def _exists_as_typed(context: Context, recipe: Recipe, version: str, repo: str | None) -> bool:
    """Say whether a version without its v is a ref. A tree that is there decides it offline."""
    for ref in (version, f"v{version}"):
        if any(context.workspace.sources.glob(f"{recipe.name}-{ref}-*")):
            return ref == version
    return bool(repo and remote.has_ref(repo, version, offline=context.offline))


def _flag_or_variable(
    context: Context, recipe: Recipe, name: str, given: Setting | None
) -> Setting | None:
    """Apply the cascade to a flag whose variable differs from project to project."""
    variables, environ = recipe.flag_variables.get(name, ()), context.host.environ
    return strongest(
        given, from_environment(name, variables, environ, keep_empty=name == "version")
    )


class Chooser(Decisions):
    """Makes the `Build` of one recipe for one target."""

    def __init__(
        self,
        context: Context,
        options: BuildOptions,
        recipe: Recipe,
        target: Target,
        remark: str | None,
    ) -> None:
        super().__init__(notes=[remark] if remark else [])
        self.context, self.host, self.options = context, context.host, options
        self.recipe, self.target = recipe, target
        self.settle("target", target.name, options.given.get("target"))
        self.settle("python", "", None)  # keeps its place in the plan's table
        self.archs = self._archs()
        self.toolkit, self.cuda = self._cuda()

    def build(
        self, wanted: Wanted, copy: Copy | None, python: Setting, pending: BaseTorch | None
    ) -> Build:
        """`pending` is the torch that the same command builds first."""
        context, recipe, interpreter = self.context, self.recipe, None
        self.settings["python"] = python
        if isinstance(self.options.python, Path):
            interpreter = find_environment(str(self.options.python), self.host).python
        torch, tensorrt = self.torch(python.value, pending, wanted.torch), self._tensorrt()
        source = self._note(copy) if copy else self._checkout(wanted, python.value, torch, tensorrt)
        switches = user_switches(
            self.host.environ, wanted.switches, recipe.renamed_switches, recipe.own_switches
        )
        return Build(
            context=context,
            options=self.options,
            recipe=recipe,
            source=source,
            target=self.target,
            python=python.value,
            interpreter=interpreter,
            archs=self.archs,
            cuda=self.cuda,
            toolkit=self.toolkit,
            cuda_home=self.options.cuda_home,
            env_backend=self.options.env_backend,
            torch=torch,
            tensorrt=tensorrt,
            switches=switches,
            version=_flag_or_variable(context, recipe, "version", wanted.version),
            build_tag=_flag_or_variable(context, recipe, "build-tag", self.options.build_tag),
            waived_checks=wanted.waived_checks,
            settings=self.settings,
            notes=tuple(self.notes),
            warnings=tuple(self.warnings),
        )

    def _checkout(
        self, wanted: Wanted, python: str, torch: BaseTorch | None, tensorrt: TensorRt | None
    ) -> Source:
        # All the wheels of --python all come from one ref.
        for_python = None if self.options.all_pythons else python
        release = torch.release if torch else None
        ref = recipes.hooks_of(self.recipe).default_ref(
            for_python, self.cuda, release, tensorrt.version if tensorrt else None
        )
        basis = f"torch {release}" if release else f"CUDA {self.cuda} and Python {python}"
        default = Setting("ref", ref, f"default for {basis}")
        return choose_checkout(self.context, self.recipe, wanted, default, self)

    def _note(self, copy: Copy) -> Source:
        """Note where a package comes from, and what its recipe and its files say."""
        self.settle("package", copy, self.options.given.get("package") or "the requirements")
        self.settle("recipe", self.recipe.owner, self.recipe.evidence)
        if self.recipe.cmake:
            self.settle("cmake", "", None)  # keeps its place in the plan's table
        self.notes += copy.remarks
        fixed, ours = copy.project.fixed_archs, tuple(arch.short for arch in self.archs)
        if fixed and ours and fixed != ours:
            self.notes.append(
                f"{copy.name} fixes its own architectures (sm_{' sm_'.join(fixed)}). They are "
                f"replaced by sm_{' sm_'.join(ours)}."
            )
        return copy

    def _archs(self) -> tuple[Arch, ...]:
        origin: Setting | str
        if self.options.arch:
            archs, origin = self.options.arch, self.options.given["arch"]
        elif board := self.target.board:
            archs, origin = (board.arch,), f"board {board.name}"
        elif self.host.gpus:
            archs, origin = self.host.gpus, "this machine's GPU"
        elif self.recipe.fallback_arch:
            archs, origin = parse_arch_list(self.recipe.fallback_arch), DEFAULT
            self.notes.append(
                f"No GPU was found and none was set, so this builds for {archs[0].sm}."
            )
        else:
            archs, origin = (), "no GPU found"
        self.settle("arch", format_arch_list(archs) or "none", origin)
        return archs

    @property
    def _builds_here(self) -> bool:
        """Whether this machine's toolkit is the one that counts. Otherwise the tables decide."""
        ours, theirs = self.host.jetpack, self.target.jetpack
        other_jetpack = ours and theirs and ours.cuda.major != theirs.cuda.major
        return self.target.machine == self.host.machine and not other_jetpack

    def _cuda(self) -> tuple[Toolkit | None, Version]:
        toolkit, home, jetpack = None, self.options.cuda_home, self.target.jetpack
        if self._builds_here:
            toolkit = toolkit_at(home) if home else self.host.toolkit
            if home:
                self.settle("cuda-home", home, self.options.given["cuda-home"])
            elif toolkit:
                self.settle("cuda-home", toolkit.home, "found")
        if toolkit:
            cuda, origin = toolkit.version, "that toolkit's nvcc"
            self.warnings += compatibility.check_toolkit(cuda, self.target)
        elif jetpack:
            cuda, origin = jetpack.cuda, f"JetPack {jetpack.version}"
        else:
            known = [toolkits for arch in self.archs if (toolkits := toolkits_for(arch))]
            fitting = (cuda for cuda in _ASSUMED_CUDA if all(cuda in wanted for wanted in known))
            cuda, origin = next(fitting, _ASSUMED_CUDA[0]), "assumed, since no toolkit was found"
        self.settle("cuda", cuda, origin)
        return toolkit, cuda

    def torch(
        self, python: str, pending: BaseTorch | None = None, wheel: Path | None = None
    ) -> BaseTorch | None:
        """Decide which torch to build on."""
        if not self.recipe.needs_torch:
            return None
        origin: Setting | str | None = self.options.given.get("torch")
        torch = given_torch(self.context, self.options)
        if wheel:
            torch = base_torch.read_choice(str(wheel), self.context.workspace)
            origin = "the requirements"
        branch = self.host.environ.get("PYTORCH_BRANCH", "").strip().removeprefix("v")
        if pending:
            torch, origin = pending, "built first"
        elif not torch and (tagged := version_of_tag(f"v{branch}")):
            torch, origin = BaseTorch(tagged), "environment PYTORCH_BRANCH"
        if torch and torch.wheel:
            base_torch.require_fitting_name(torch.wheel, python, self.target.machine)
        elif not (torch and torch.folder):
            torch, origin = self._find_torch(torch, origin, python)
        self.settle("torch", torch.source or torch.folder or torch.version, origin)
        return torch

    def _find_torch(
        self, asked: BaseTorch | None, origin: Setting | str | None, python: str
    ) -> tuple[BaseTorch, Setting | str | None]:
        """Look in wheels/ and then among the public releases, for the version that is asked."""
        folder, version = (
            self.context.workspace.wheels_for(python),
            asked.version if asked else None,
        )
        if built := base_torch.newest_built(folder, version, self.target.machine, self.archs):
            is_pending = bool(asked and asked.is_pending)
            return replace(
                built, is_pending=is_pending
            ), origin or "the newest in wheels/ that fits"
        if asked and (asked.is_pending or not self.recipe.public_torch):
            return asked, origin
        if asked:
            return replace(asked, is_public=True), origin
        public = public_release(self.target, python, self.recipe.torch, self.cuda)
        if public and self.recipe.public_torch:
            return BaseTorch(public.version, is_public=True), "the newest public one that fits"
        assumed = BaseTorch(Version(releases.default_ref(python, self.cuda)), is_assumed=True)
        return assumed, f"default for CUDA {self.cuda} and Python {python}"

    def _tensorrt(self) -> TensorRt | None:
        if not self.recipe.needs_tensorrt:
            return None
        found = tensorrt.found_in(self.host.root / "usr") if self._builds_here else None
        origin: Setting | str = "found" if found else "not found"
        if self.options.tensorrt:
            found = tensorrt.read_choice(self.options.tensorrt, self.context.workspace)
            origin = self.options.given["tensorrt"]
        elif not found and (jetpack := self.target.jetpack):
            found, origin = TensorRt(jetpack.tensorrt), f"JetPack {jetpack.version}"
        self.settle("tensorrt", found.version if found else "none", origin)
        return found
