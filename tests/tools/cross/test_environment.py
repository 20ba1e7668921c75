"""What a project sees of the cross toolchain, with the real compiler."""

import json
import os
import platform
import shutil
import subprocess
import sys
import zipfile

import pytest

from jetwheel.targets.host import Host
from jetwheel.targets.jetpack import jetpacks
from jetwheel.tools.cross import run_paths
from jetwheel.tools.cross.environment import provide_cross_environment
from jetwheel.tools.cross.fetcher import Fetcher
from jetwheel.tools.cross.python import TargetPython, write_disguise
from jetwheel.tools.cross.toolchain import Toolchain
from jetwheel.workspace import Workspace
from tests.support import need, write_files


@pytest.fixture
def cc(home):
    need(platform.machine() == "x86_64" and shutil.which("aarch64-linux-gnu-g++"), "a cross compiler")  # fmt: skip
    fetcher = Fetcher(Workspace(home), os.environ)
    provide_cross_environment(home / "cross", Toolchain(Host(), "aarch64"), fetcher)
    return home / "cross/bin/aarch64-linux-gnu-gcc"


def test_options_for_this_machine_do_not_reach_the_compiler(cc):
    own = ["-march=native", "-mtune=native", "-I/usr/include", "-I/usr/include/x86_64-linux-gnu"]
    command = [cc, "-E", "-P", *own, "-DKEPT=two  words *", "-include", "stdio.h", "-H", "-"]
    done = subprocess.run(command, input='KEPT __aarch64__', text=True, capture_output=True, check=True)  # fmt: skip
    assert done.stdout.endswith("two words * 1\n")
    assert " /usr/include" not in done.stderr


@pytest.mark.parametrize(
    ("language", "program"),
    [
        ("c", "#include <stdatomic.h>\n#include <tgmath.h>\natomic_int n = memory_order_relaxed;"),
        ("c++", "#include <math.h>\n#include <string>\nstd::string s(std::abs(-1), ' ');"),
    ],
)
def test_each_language_gets_its_own_standard_headers_for_jetpack_6(cc, home, language, program):
    jetpack = next(one for one in jetpacks() if str(one.series) == "6.2")
    toolchain = Toolchain(Host(), "aarch64", jetpack)
    assert not toolchain.uses_compilers_libc
    provide_cross_environment(home / "cross", toolchain, Fetcher(Workspace(home), os.environ))
    # setuptools gives C++ files to the C compiler's command too.
    command = [cc, "-fsyntax-only", "-x", language, "-"]
    done = subprocess.run(command, input=program, text=True, capture_output=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_this_python_describes_the_target_in_every_install_scheme(tmp_path, this_python):
    target = TargetPython(this_python, tmp_path / "a {board}", "a test")
    write_disguise(tmp_path, target, "aarch64-linux-gnu", {"CC": "gcc", "CXX": "g++"})
    script = (
        "import json, platform, sysconfig as s; print(json.dumps([platform.machine(), s.get_config_var('EXT_SUFFIX'),"
        "s.get_path('include'), s.get_path('platinclude'), s.get_path('include', 'posix_prefix')]))"
    )
    answer = subprocess.check_output([sys.executable, "-c", script], env={"PYTHONPATH": tmp_path})
    suffix = f".cpython-{this_python.replace('.', '')}-aarch64-linux-gnu.so"
    assert json.loads(answer) == ["aarch64", suffix, *[str(target.include)] * 3]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("/scratch/build:$ORIGIN:/scratch/root/usr/local/cuda/lib64/stubs", "$ORIGIN"),
        (
            "/scratch/root/usr/local/cuda/lib64:$ORIGIN/../lib",
            "/usr/local/cuda/lib64:$ORIGIN/../lib",
        ),
        ("/usr/lib/x86_64-linux-gnu::/scratch/lib", None),
        ("/opt/kept:/scratch/lib", "/opt/kept"),
    ],
)
def test_this_machines_folders_leave_the_run_paths_of_a_wheel(cc, tmp_path, before, after):
    # The linker stores the name `lib` as the end of a run path that ends so.
    write_files(tmp_path, {"x.c": "int lib(void) { return 1; }"})
    link = [cc, "-shared", "x.c", "-o", "x.so", f"-Wl,-rpath,{before}"]
    subprocess.run(link, cwd=tmp_path, check=True)
    wheel = tmp_path / "x-1-py3-none-linux_aarch64.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.write(tmp_path / "x.so", "x.so")
        for name in ("METADATA", "WHEEL"):
            archive.writestr(f"x-1.dist-info/{name}", "")
        archive.writestr("x-1.dist-info/RECORD", "x.so,sha256=old,1\n")
    work = tmp_path.parents[-1] / "scratch"
    assert run_paths.clean_wheel(wheel, work / "root", [work]) == ["x.so"]
    assert run_paths.clean_wheel(wheel, work / "root", [work]) == []
    with zipfile.ZipFile(wheel) as archive:
        library = archive.extract("x.so", tmp_path / "out")
        assert b"sha256=old" not in archive.read("x-1.dist-info/RECORD")
    listing = subprocess.check_output(["readelf", "-dW", "--dyn-syms", library], text=True)
    assert f"path: [{after}]" in listing if after else "path: [" not in listing
    assert " lib\n" in listing
