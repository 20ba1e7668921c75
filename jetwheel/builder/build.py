"""One wheel that is to be made, with everything decided that does not depend on its source tree."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.version import Version

from jetwheel.context import Context
from jetwheel.download import Download
from jetwheel.options.building import ToolOptions
from jetwheel.recipes.recipe import Recipe
from jetwheel.settings import Setting
from jetwheel.source.sources import Source
from jetwheel.targets.arch import Arch
from jetwheel.targets.jetpack import Target
from jetwheel.targets.toolkit import Toolkit
from jetwheel.toolchain.base_torch import BaseTorch
from jetwheel.toolchain.tensorrt import TensorRt
from jetwheel.wheel.metadata import WheelName


@dataclass(frozen=True)
class JobSlots:
    """Lock files, of which each compiler holds one while builds run side by side."""

    lock: Path
    count: int


@dataclass(frozen=True)
class Build:
    context: Context
    options: ToolOptions
    recipe: Recipe
    source: Source
    target: Target
    python: str
    cuda: Version
    switches: Mapping[str, Setting]
    # What was decided so far, with its origin, and what there is to say about it.
    settings: Mapping[str, Setting]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    archs: tuple[Arch, ...] = ()
    toolkit: Toolkit | None = None
    cuda_home: Path | None = None
    env_backend: str = "uv"
    interpreter: Path | None = None
    torch: BaseTorch | None = None
    tensorrt: TensorRt | None = None
    version: Setting | None = None
    build_tag: Setting | None = None
    features: Mapping[str, Setting] = field(default_factory=dict)
    build_root: Path | None = None
    waived_checks: frozenset[str] = frozenset()
    # The packages of the same command that are built first, and their wheels once they are.
    needs: frozenset[str] = frozenset()
    wheels: tuple[Path, ...] = ()
    # The packages that it only needs in order to run. They come first, but may fail.
    follows: frozenset[str] = frozenset()
    job_slots: JobSlots | None = None

    def on_torch(self, wheel: Path, origin: str) -> "Build":
        """Take the torch that has now been built or downloaded."""
        torch = BaseTorch(WheelName.parse(wheel.name).version, Download(str(wheel)), wheel)
        settings = {**self.settings, "torch": Setting("torch", str(wheel), origin)}
        return replace(self, torch=torch, settings=settings)

    def after(self, built: Mapping[str, Path]) -> "Build":
        """Take the wheels of the packages that this one needs."""
        build = replace(self, wheels=tuple(built[name] for name in built if name != "torch"))
        return build.on_torch(built["torch"], "built first") if "torch" in built else build
