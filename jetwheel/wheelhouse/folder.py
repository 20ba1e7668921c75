"""A wheelhouse: wheels, a lock file that pip and uv install from, and a record for `export`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from jetwheel.errors import Refused
from jetwheel.files import load_state, save_state
from jetwheel.wheel.versioning import STAND_IN
from jetwheel.wheelhouse.store import StoredWheel
from jetwheel.workspace import Workspace, python_tag

LOCK, PARTIAL_LOCK, RECORD = "requirements.txt", "partial-requirements.txt", "wheelhouse.json"
# The label of a stand-in's version, and how the name of the wheel that guards its taker begins.
KEEPER = "jetwheel-keeps-"
_FORMAT = 1


@dataclass(frozen=True)
class LockedWheel(StoredWheel):
    """One wheel of a wheelhouse. `is_own` says that it was built here, and is in no index."""

    sha256: str
    is_own: bool
    is_prebuilt: bool = False

    @property
    def is_stand_in(self) -> bool:
        """Whether it is one of the empty wheels that answer for a package which is left out."""
        return self.name.version.local == STAND_IN or self.name.project.startswith(KEEPER)


@dataclass(frozen=True)
class SystemPackage:
    """One that the board supplies, and that the lock leaves out."""

    name: str
    modules: Sequence[str]
    apt: Sequence[str]


@dataclass(frozen=True)
class Wheelhouse:
    """`folder` is None for wheels that lie elsewhere, without what they need."""

    folder: Path | None
    target: str
    python: str
    wheels: Sequence[LockedWheel]
    # Why each package is not among them.
    missing: Mapping[str, str]
    apt_packages: Sequence[str] = ()
    # The file that it was made from, relative to the folder. Older records have none.
    requirements: str | None = None
    # The GPUs that it is for, which the target "host" does not tell.
    archs: Sequence[str] = ()
    from_system: Sequence[SystemPackage] = ()
    # The packages whose wheel is CPU-only, where that does not fail.
    cpu_accepted: Sequence[str] = ()
    # The wheels' requirements that an override contradicts.
    unmet: Sequence[str] = ()

    @property
    def lock_name(self) -> str:
        return PARTIAL_LOCK if self.missing else LOCK

    def install_command(self, lock: str) -> str:
        return " ".join(("pip install", *self.pip_options, "-r", lock))

    @property
    def pip_options(self) -> tuple[str, ...]:
        return ("--no-deps",) if self.missing or self.unmet else ()

    @property
    def system_apt(self) -> list[str]:
        return sorted({name for one in self.from_system for name in one.apt})


def wheelhouses_of(workspace: Workspace) -> Path:
    return workspace.root / "wheelhouse"


def default_folder(workspace: Workspace, target: str, python: str) -> Path:
    return wheelhouses_of(workspace) / f"{target}-{python_tag(python)}"


def shortest(path: Path) -> str:
    """Relative if it is inside the current folder, so that a project can move."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def hashed_pins(wheels: Iterable[LockedWheel]) -> list[str]:
    return sorted(f"{wheel.pin} --hash=sha256:{wheel.sha256}" for wheel in wheels)


def lock_text(house: Wheelhouse) -> str:
    lines = [
        f"# For {house.target}, Python {house.python}. Install it with:",
        f"#   {house.install_command(house.lock_name)}",
        *(f"# Missing: {name}" for name in house.missing),
        *(f"# From the system: {one.name}" for one in house.from_system),
        "--no-index",
        "--find-links .",
        "--require-hashes",
        *hashed_pins(house.wheels),
    ]
    return "".join(f"{line}\n" for line in lines)


def write_record(folder: Path, house: Wheelhouse) -> None:
    state = {
        "target": house.target,
        "python": house.python,
        "archs": list(house.archs),
        "requirements": house.requirements,
        "wheels": [asdict(wheel) | {"path": wheel.path.name} for wheel in house.wheels],
        "missing": dict(house.missing),
        "apt_packages": list(house.apt_packages),
        "from_system": [asdict(one) for one in house.from_system],
        "cpu_accepted": list(house.cpu_accepted),
        "unmet": list(house.unmet),
    }
    save_state(folder / RECORD, _FORMAT, state)


def find_wheelhouse(folder: Path) -> Wheelhouse | None:
    """The wheelhouse in a folder, or None if the folder has no sound record."""
    state = load_state(folder / RECORD, _FORMAT)
    try:
        wheels = [
            LockedWheel(
                folder / Path(entry["path"]).name,
                entry["sha256"],
                entry["is_own"],
                entry.get("is_prebuilt", False),
            )
            for entry in state["wheels"]
        ]
        return Wheelhouse(
            folder,
            state["target"],
            state["python"],
            wheels,
            state["missing"],
            state["apt_packages"],
            state.get("requirements"),
            state.get("archs", ()),
            [
                SystemPackage(
                    one["name"], one.get("modules") or [one["name"]], one.get("apt") or ()
                )
                for one in state.get("from_system") or ()
            ],
            state.get("cpu_accepted", ()),
            state.get("unmet", ()),
        )
    except (KeyError, TypeError):
        return None


def read_wheelhouse(folder: Path) -> Wheelhouse:
    if house := find_wheelhouse(folder):
        return house
    raise Refused(
        f"{folder} is not a wheelhouse: it has no sound {RECORD}.",
        "Make one with `jetwheel build --requirements FILE`.",
    )
