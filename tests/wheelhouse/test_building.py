"""Wheelhouses that need packages to be built."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from jetwheel.resolve.selection import Package
from jetwheel.resolve.uv import program as uv_program
from jetwheel.wheelhouse.builds import wanted_for
from tests.support import write_files
from tests.support.internals import build_options
from tests.support.wheels import library
from tests.wheelhouse.index import native

# A build backend of the project's own, so that the index needs no setuptools.
BACKEND = """
import base64, hashlib, zipfile
def build_wheel(folder, *_, **__):
    with open({log!r}, "a") as log:
        log.write("{name} ")
    {fault}
    info = "{name}-1.0.dist-info/"
    files = {{
        "{name}.py": b"",
        info + "METADATA": b"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1.0\\n{needs}",
        info + "WHEEL": b"Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    }}
    digest = lambda data: base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    record = "".join(f"{{n}},sha256={{digest(d)}},{{len(d)}}\\n" for n, d in files.items())
    with zipfile.ZipFile(folder + "/{name}-1.0-py3-none-any.whl", "w") as wheel:
        for name, data in {{**files, info + "RECORD": record + info + "RECORD,,\\n"}}.items():
            wheel.writestr(name, data)
    return "{name}-1.0-py3-none-any.whl"
"""


def project(name, log, stated=(), hidden=(), fault=""):
    """Its `hidden` needs show only in its wheel."""
    needs = "".join(f"Requires-Dist: {one}\\n" for one in (*stated, *hidden))
    return {
        "pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = 'own'\nbackend-path = ['.']\n",
        "own.py": BACKEND.format(name=name, log=str(log), needs=needs, fault=fault),
        "PKG-INFO": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n" + "".join(f"Requires-Dist: {one}\n" for one in stated),
    }  # fmt: skip


@pytest.mark.slow
def test_sources_are_built_in_order_and_one_failure_loses_no_other(
    jetwheel, index, tmp_path, no_gpu
):
    log, mended = tmp_path / "built", tmp_path / "mended"
    index.wheel("plain")
    index.sdist("zbase", "1.0", project("zbase", log, hidden=["plain"]))
    index.sdist("broken", "1.0", project("broken", log, fault=f"open({str(mended)!r})"))
    write_files(Path("app"), project("app", log, stated=["zbase"]))
    Path("in.txt").write_text("-e ./app\nbroken\n")
    build = ("build", "--requirements", "in.txt", "--arch", "11.0", "--wheelhouse", "out")

    jetwheel(*build, "--dry").expect(0, "in this order: zbase 1.0, app, broken 1.0")
    assert not log.exists()
    jetwheel(*build).expect(1, "MISSING  broken", "Log: ", "3 wheels", "partial-requirements.txt")
    built = log.read_text().split()
    assert sorted(built) == ["app", "broken", "zbase"] and built.index("zbase") < built.index("app")

    mended.touch()
    jetwheel(*build).expect(0, "4 wheels")
    assert log.read_text().split().count("zbase") == 1
    install = [uv_program(), "pip", "install", "--offline", "--python", sys.executable, "--target", "site"]  # fmt: skip
    subprocess.run([*install, "-r", "out/requirements.txt"], check=True, capture_output=True)
    assert {"app.py", "broken.py", "plain", "zbase.py"} <= {
        path.name for path in Path("site").iterdir()
    }
    assert "zbase-1.0.dist-info/jetwheel" in " ".join(zipfile.ZipFile(next(Path("out").glob("zbase*"))).namelist())  # fmt: skip


@pytest.mark.slow
def test_torch_comes_first_in_the_release_that_is_tried_on_the_board(jetwheel, index):
    for torch, vision in (("2.9.1", "0.24.1"), ("2.14.1", "0.29.2")):
        index.wheel("torch", torch, files=native("torch", "sm_90"))
        index.wheel("torchvision", vision, [f"torch=={torch}"], native("torchvision", "sm_90"))
    index.sdist("aaa", "1.0", project("aaa", "log"))
    dry = ("build", "--requirements", "in.txt", "--target", "orin-jp6.2", "--dry")
    Path("in.txt").write_text("aaa\ntorchvision\n")
    jetwheel(*dry).expect(0, "order: torch 2.9.1, aaa 1.0, torchvision 0.24.1.")
    Path("in.txt").write_text("torchvision>=0.29\n")
    jetwheel(*dry).expect(0, "order: torch 2.14.1, torchvision 0.29.2.")
    jetwheel(*dry, "--ref", "v2.9.1").expect(2, "torch==2.9.1")


@pytest.mark.parametrize(
    ("package", "expected"),
    [
        (Package("torch", "2.9.1+cu128", ()), ("v2.9.1", "fork", None)),
        (Package("torchvision", "0.24.1", ()), ("v0.24.1", None, Path("/t.whl"))),
        (Package("bitsandbytes", "0.50", ()), (None, None, Path("/t.whl"))),
    ],
)
def test_flags_about_one_project_reach_only_torch(package, expected):
    wanted = wanted_for(package, build_options(repo="fork"), Path("/t.whl"))
    assert (
        wanted.ref and wanted.ref.value,
        wanted.repo and wanted.repo.value,
        wanted.torch,
    ) == expected


@pytest.mark.slow
def test_an_overrides_waiver_holds_for_the_wheel_that_is_built(jetwheel, index, tmp_path, no_gpu):
    log = tmp_path / "built"
    source = project("odd", log)
    module = (
        f'"odd.py": b"", "odd_data/libodd.so": {library(machine=None, needs=("libgone.so",))!r},'
    )
    source["own.py"] = source["own.py"].replace('"odd.py": b"",', module)
    index.sdist("odd", "1.0", source)
    Path("in.txt").write_text("odd\n")
    build = ("build", "--requirements", "in.txt", "--arch", "11.0", "--wheelhouse", "out")
    jetwheel(*build).expect(1, "libgone.so")
    jetwheel(*build, "--overrides", "odd.allow=libraries").expect(0)
    builds = log.read_text()
    jetwheel(*build, "--overrides", "odd.allow=libraries").expect(0)
    assert log.read_text() == builds and "odd==1.0" in Path("out/requirements.txt").read_text()
