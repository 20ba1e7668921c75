"""What the recipes of single packages know about their releases."""

import os
import subprocess
import sys

import pytest

from tests.support.projects import sdist_of, setuptools_project

# From Python 3.13 each call of locals() in a function gives a new dictionary.
READS_ITS_VERSION = """
locals = dict

def version():
    exec(compile("number = '2.2.0'", "version.py", 'exec'))
    return locals()['number']

print(version())
raise SystemExit
"""


def test_mmcv_reads_its_version_without_locals(jetwheel, home, tmp_path):
    def version_in(folder):
        command = [sys.executable, folder / "setup.py"]
        return subprocess.run(command, capture_output=True, text=True).stdout

    project = setuptools_project(tmp_path / "p", "mmcv", "2.2.0", prelude=READS_ITS_VERSION)
    assert version_in(project) == ""
    for task in ("clone", "patch"):
        jetwheel(task, "--package", project, "--target", "thor-jp7.0").expect(0)
    assert version_in(*home.glob("src/mmcv-*")) == "2.2.0\n"


@pytest.mark.slow
def test_xformers_is_the_newest_release_that_has_kernels(jetwheel, tmp_path, monkeypatch):
    monkeypatch.setenv("JETWHEEL_FALLBACK_INDEX", "none")
    for version in ("0.0.34", "0.0.35", "0.0.36"):
        project = setuptools_project(tmp_path / version, "xformers", version)
        sdist_of(project, tmp_path / "index", f"xformers-{version}")
    plan = ("plan", "--json", "--target", "thor-jp7.0", "--packages", tmp_path / "index", "--package")  # fmt: skip
    for spec, taken in (("", "0.0.35"), (">=0.0.34", "0.0.35"), ("==0.0.34", "0.0.34")):
        assert jetwheel(*plan, f"xformers{spec}").expect(0).json["version"].startswith(taken)
    for spec in ("xformers==0.0.36", project):
        jetwheel(*plan, spec).expect(2, "is for releases <0.0.36", "--package 'xformers<0.0.36'")


def patched(jetwheel, home, project, *flags):
    for task in ("clone", "patch"):
        jetwheel(task, "--package", project, "--target", "thor-jp7.0", *flags).expect(0)
    [tree] = home.glob("src/*")
    return tree / "setup.py"


def test_opencv_needs_its_module_but_no_typing_stubs(jetwheel, home, tmp_path):
    script = """
import sys
found, relpath_re = False, sys.argv[1]
if not found and "gapi" not in relpath_re:
    raise SystemExit(3)
raise SystemExit(0)
"""
    project = setuptools_project(tmp_path / "p", "opencv-contrib-python", "4.14.0.94", prelude=script)  # fmt: skip
    setup = patched(jetwheel, home, project)
    statuses = {"python/cv2/py.typed": 0, r"python/cv2/typing/.*\.py": 0, "python/cv2/__init__.py": 3}  # fmt: skip
    for pattern, status in statuses.items():
        assert subprocess.run([sys.executable, setup, pattern]).returncode == status


FLASH_KERNELS = {
    f"flash_{kind}_hdim{dim}_{dtype}_sm80.cu": f"run_mha_{kind}_<{dtype}, {dim}>"
    for kind in ("fwd", "bwd")
    for dim in (64, 128)
    for dtype in ("fp16", "bf16")
}
# It links what the fix leaves of the extension with a program that calls every kernel.
FLASH_SETUP = f"""
import os, subprocess, types
def setup():
    [one] = ext_modules
    assert one.extra_compile_args["nvcc"] == one.extra_compile_args["cxx"]
    subprocess.check_call(["g++", "-I.", "-xc++", *one.sources, *one.extra_compile_args["cxx"]])
    subprocess.check_call("./a.out")
    raise SystemExit
ext_modules = [types.SimpleNamespace(
    name="flash_attn_2_cuda", sources=["api.cpp", *{list(FLASH_KERNELS)}], extra_compile_args=dict(cxx=[], nvcc=[])
)]
setup(
)
"""
FLASH_FILES = {
    "cutlass/numeric_types.h": "",
    "flash.h": """#include <cstdio>
#define FLASH_NAMESPACE flash
struct fp16; struct bf16;
namespace flash {
template<class, int> void run_mha_fwd_(int &params);
template<class, int> void run_mha_bwd_(int &params);
}
""",
    "api.cpp": """#include <stdexcept>
#include "flash.h"
using namespace flash;
int main(int params, char **) {
#ifdef FLASHATTENTION_DISABLE_ALIBI
puts("no alibi");
#endif
for (auto call : {CALLS}) try { call(params); } catch (std::exception &error) { puts(error.what()); }
}
""".replace("CALLS", ", ".join(f"&{call}" for call in FLASH_KERNELS.values())),
} | {
    file: f'#include "flash.h"\nnamespace flash {{ template<>\nvoid {call}(int &params) {{ puts("{file}"); }} }}\n'
    for file, call in FLASH_KERNELS.items()
}


@pytest.fixture
def build_flash_attn(jetwheel, home, tmp_path):
    project = setuptools_project(tmp_path / "p", "flash-attn", "2.8.3", prelude=FLASH_SETUP, files=FLASH_FILES)  # fmt: skip
    setup = patched(jetwheel, home, project)

    def build(**switches):
        environ = {f"FLASHATTENTION_{name}": value for name, value in switches.items()}
        environ["PATH"] = os.environ["PATH"]
        return subprocess.run([sys.executable, setup], env=environ, cwd=setup.parent, capture_output=True, text=True)  # fmt: skip

    return build


@pytest.mark.slow
def test_flash_attn_has_every_kernel_by_default(build_flash_attn):
    assert build_flash_attn(DISABLE_ALIBI="0").stdout.split() == list(FLASH_KERNELS)


@pytest.mark.slow
def test_a_flash_attn_kernel_that_was_left_out_says_so(build_flash_attn):
    switches = {"HEAD_DIMS": " 128, ", "DTYPES": "BF16", "DISABLE_BACKWARD": "on", "DISABLE_ALIBI": "1"}  # fmt: skip
    printed = build_flash_attn(**switches).stdout.splitlines()
    size = "This flash-attn was built without head size 64. Add it to FLASHATTENTION_HEAD_DIMS, and build it again."
    dtype = "This flash-attn was built without fp16. Add it to FLASHATTENTION_DTYPES, and build it again."
    backward = "This flash-attn was built without the backward pass. Unset FLASHATTENTION_DISABLE_BACKWARD, and build it again."
    kept = "flash_fwd_hdim128_bf16_sm80.cu"
    assert printed == ["no alibi", size, size, dtype, kept, size, size, dtype, backward]


def test_flash_attn_refuses_a_head_size_that_it_lacks(build_flash_attn):
    refusal = "error: FLASHATTENTION_HEAD_DIMS has 80. Choose from 64,128.\n"
    assert build_flash_attn(HEAD_DIMS="64,80").stderr == refusal
