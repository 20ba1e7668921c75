"""Gets ready all that a compile runs: the Python environment, CMake and Ninja, and nvcc."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jetwheel import process
from jetwheel.build import installer
from jetwheel.build.interpreter import Interpreter, provide_python
from jetwheel.build.plan import Plan
from jetwheel.build.requirements import BuildSystem, read_build_system
from jetwheel.errors import Failed
from jetwheel.files import install_script, remove
from jetwheel.target.toolkit import Toolkit, toolkit_at

_TOOLS = ["cmake>=3.27,<5", "ninja>=1.11"]
_NVCC_PARTS = "nvcc,cudart,cccl,crt,nvvm"


@dataclass(frozen=True)
class Provisions:
    interpreter: Interpreter
    python: Path
    build_system: BuildSystem
    toolkit: Toolkit | None
    tool_folders: tuple[Path, ...]
    launcher: Path


def provision(plan: Plan, log: process.Log | None = None) -> Provisions:
    cache, environ = plan.workspace.cache, plan.host.environ
    build_system = read_build_system(plan.tree.source)
    interpreter = provide_python(
        plan.python, cache / "pythons", environ, backend=plan.env_backend, log=log
    )
    requirements = [*build_system.requirements, *plan.recipe.extra_requirements(plan.mix)]
    environment = plan.tree.environment(plan.python)
    _provide_environment(environment, interpreter, requirements, plan, log)
    plan.tree.python_link.unlink(missing_ok=True)
    plan.tree.python_link.symlink_to(environment.name)

    tools = cache / "tools"
    installer.provide_folder(tools, _TOOLS, environ, log)
    launcher = tools / "launch"
    install_script(Path(__file__).with_name("launch.sh"), launcher)
    toolkit = plan.toolkit
    if not toolkit and plan.recipe.needs_only_nvcc:
        toolkit = provide_nvcc(cache, str(plan.mix.cuda), environ, log)
    # The first folder holds the real cmake; bin/ has only a Python script of that name.
    folders = (tools / "cmake/data/bin", tools / "bin")
    return Provisions(
        interpreter, plan.tree.python_link / "bin/python", build_system, toolkit, folders, launcher
    )


def _provide_environment(
    folder: Path,
    interpreter: Interpreter,
    requirements: list[str],
    plan: Plan,
    log: process.Log | None,
) -> None:
    contents = [str(folder), str(interpreter.path), plan.env_backend, *requirements]
    if installer.holds(folder, contents) and (folder / "bin/python").exists():
        return
    remove(folder)
    makers: dict[str, process.Command] = {
        "virtualenv": (
            sys.executable,
            "-m",
            "virtualenv",
            "--no-seed",
            "--python",
            interpreter.path,
        ),
        "venv": (interpreter.path, "-m", "venv", "--without-pip"),
    }
    uv = (installer.uv_program(), "venv", "--no-project", "--python", interpreter.path)
    outcome = process.run(
        (*makers.get(plan.env_backend, uv), folder), env=plan.host.environ, log=log
    )
    if not outcome.ok:
        raise Failed(
            f"Could not make a Python {plan.python} environment:\n{outcome.last_words()}",
            "Use the default backend, uv; virtualenv no longer makes 3.8 and 3.9 environments.",
        )
    installer.install(requirements, ("--python", folder / "bin/python"), plan.host.environ, log)
    installer.mark_complete(folder, contents)


def provide_nvcc(
    cache: Path, cuda: str, environ: Mapping[str, str], log: process.Log | None
) -> Toolkit:
    """nvcc and the CUDA runtime from PyPI: enough for the sample, though not for PyTorch."""
    folder, major = cache / f"nvcc-{cuda}", cuda.partition(".")[0]
    installer.provide_folder(folder, [f"cuda-toolkit[{_NVCC_PARTS}]=={cuda}.*"], environ, log)
    home = folder / f"nvidia/cu{major}"
    # Wheels cannot hold the links that nvcc and CMake expect of a toolkit.
    links = {home / "lib64": "lib", home / "lib/libcudart.so": f"libcudart.so.{major}"}
    for link, target in links.items():
        with suppress(FileExistsError):
            link.symlink_to(target)
    if not (toolkit := toolkit_at(home)):
        raise Failed(
            f"The nvcc in {home} does not run.", "Install a CUDA toolkit and set CUDA_HOME."
        )
    return toolkit
