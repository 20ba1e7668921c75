"""Runs in the environment under test, and reports what it sees of the driver or of a framework.

It stands alone but for probe.py beside it, and keeps to Python 3.8. Facts are told as they are
found, so that a crash loses none.
"""

from __future__ import annotations

import contextlib
import ctypes
import glob
import grp
import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import json
import os
import pwd
import re
import runpy
import site
import sys
import tempfile
from typing import Any

HERE = os.path.dirname(os.path.realpath(__file__))
MARK = "jetwheel-look "
_CONTAINER_FILES = (".dockerenv", "run/.containerenv", "run/secrets/kubernetes.io")
_NODES = (
    "nvidiactl", "nvidia[0-9]*", "nvidia-uvm", "nvmap", "nvhost-ctrl-gpu", "nvhost-gpu",
    "nvgpu/igpu0/ctrl", "dxg",
)  # fmt: skip
_VARIABLES = ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH")
_CACHES = ("CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "TRITON_CACHE_DIR", "XDG_CACHE_HOME", "KERAS_HOME")
_MAJOR, _MINOR = 75, 76  # cuDeviceGetAttribute's numbers for the compute capability


def tell(**facts: Any) -> None:
    """In hex, since the caller masks secrets in every line, which would break JSON's quoting."""
    print("\n" + MARK + json.dumps(facts).encode().hex(), flush=True)


def loaded_libraries() -> list[str]:
    with open("/proc/self/maps", errors="replace") as stream:
        paths = re.findall(r"(?m) (/.*\.so[.\d]*)$", stream.read())
    return [path for path in dict.fromkeys(paths) if ".cpython-" not in path]


def look_at_devices(root: str) -> None:
    paths = [path for node in _NODES for path in glob.glob(f"{glob.escape(root)}/dev/{node}")]
    if any(path.endswith("nvmap") for path in paths):  # a Jetson also opens its render node
        paths += glob.glob(f"{glob.escape(root)}/dev/dri/renderD*")
    user, nodes = str(os.getuid()), []
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(os.getuid()).pw_name
    for path in paths:
        number = os.stat(path).st_gid
        node = {"path": path[len(root) :], "group": str(number), "is_member": False}
        with contextlib.suppress(KeyError):
            group = grp.getgrgid(number)
            node.update(group=group.gr_name, is_member=user in group.gr_mem)
        nodes.append({**node, "is_usable": os.access(path, os.R_OK | os.W_OK)})
    in_container = any(os.path.exists(f"{root}/{name}") for name in _CONTAINER_FILES)
    tell(user=user, nodes=nodes, in_container=in_container)


def look_at_driver() -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        tell(error=str(error))
        return
    paths = [path for path in loaded_libraries() if "/libcuda.so" in path]
    tell(driver=paths[0] if paths else "libcuda.so.1")
    number, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    status = driver.cuInit(0)
    if not driver.cuDriverGetVersion(ctypes.byref(number)):
        tell(cuda=f"{number.value // 1000}.{number.value % 1000 // 10}")
    tell(status=status)
    if not status:
        capability = 0
        for attribute in (_MAJOR, _MINOR):
            driver.cuDeviceGetAttribute(ctypes.byref(number), attribute, 0)
            capability = capability * 10 + number.value
        driver.cuDeviceGetName(name, len(name), 0)
        tell(gpu=name.value.decode(errors="replace"), capability=capability)


def look_for(modules: list[str], system: list[str]) -> None:
    """Each folder that has a module: on the import path in its order, and then off it."""

    def having(module: str, folders: list[str]) -> list[str]:
        specs = {at: importlib.machinery.PathFinder.find_spec(module, [at]) for at in folders}
        return [at for at, spec in specs.items() if spec and spec.origin]

    unseen = [folder for folder in system if folder not in sys.path]
    found = {name: [having(name, sys.path), having(name, unseen)] for name in modules}
    for name, (seen, _) in found.items():
        spec = None if seen else importlib.util.find_spec(name)
        if spec and spec.origin:  # an editable install
            seen.append(os.path.dirname(os.path.dirname(spec.origin)))
    tell(places=found, user_site=site.getusersitepackages())


def look_at_framework(request: dict[str, Any]) -> None:
    sys.path[:0] = request["first"]
    projects = {}
    for project in request["projects"]:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found = importlib.metadata.distribution(project)
            if not found.version.endswith("+standin"):  # which holds no file
                projects[project] = found
    records = [one.read_text("jetwheel-build.json") or "{}" for one in projects.values()]
    with contextlib.suppress(ValueError, AttributeError):
        tell(archs=[arch for record in records for arch in json.loads(record).get("archs", ())])
    tell(projects={name: one.version for name, one in projects.items()}, stage="import")
    names = {"device": "cuda", "expect": runpy.run_path(f"{HERE}/probe.py")["expect"]}
    try:
        module = importlib.import_module(request["module"])
        tell(version=str(getattr(module, "__version__", "")))
        exec(request["facts"], names)
        tell(**{key: names[key] for key in ("has_gpu_code", "cuda", "archs") if key in names})
        tell(stage="kernel")
        if names.get("has_gpu_code", True):
            exec(request["kernel"], names)
            tell(stage="done")
    except Exception as error:
        said = [f"{type(one).__name__}: {one}" for one in (error, error.__context__) if one]
        tell(error="\n".join(said)[:6000])
    for path in loaded_libraries():
        tell(library=path)


def main() -> None:
    request = json.loads(sys.argv[1])
    if changes := request.pop("environ", None):  # the loader reads its variables only at the start
        environ = {name: value for name, value in os.environ.items() if name not in changes}
        environ.update({name: value for name, value in changes.items() if value})
        os.execve(sys.executable, [sys.executable, "-B", __file__, json.dumps(request)], environ)
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != HERE]
    tell(variables={name: os.environ[name] for name in _VARIABLES if name in os.environ})
    with tempfile.TemporaryDirectory(prefix="jetwheel-") as scratch:
        os.environ.update(dict.fromkeys(_CACHES, scratch), XLA_PYTHON_CLIENT_PREALLOCATE="false")
        if "module" in request:
            look_at_framework(request)
        else:
            look_for(request["modules"], request["system"])
            look_at_devices(request["root"].rstrip("/"))
            look_at_driver()


if __name__ == "__main__":
    main()
