"""Wheels that cannot work although every name matches, and wheels that can although some do not."""

import json
import struct

import pytest

from tests.support.wheels import failed_checks, fatbin, findings, library, pack

ORIN, THOR = "orin-jp6.2", "thor-jp7.0"
SUFFIX = ".cpython-312-aarch64-linux-gnu.so"
IMPORTS = "from . import fast\n"
PRELOADS = (
    "import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/lib/libx.so.1')\n" + IMPORTS
)
FITS, HOPPER = fatbin("sm_87", "sm_90", "sm_110"), fatbin("sm_90a")
NEEDS_X = {"needs": ("libx.so.1",)}
FINDS_X = NEEDS_X | {"run_path": "$ORIGIN/lib"}
# An ELF header of ABI 8 for machine 190, with sm_90 in its flags.
CUBIN = b"\x7fELF\2\1\1\x41\x08" + bytes(7) + struct.pack("<HH28xI", 2, 190, 90 << 8) + bytes(12)


def module(*fatbins, name="fast", exports=(), **options):
    return lambda: library(*fatbins, exports=(f"PyInit_{name}", *exports), **options)


def libx(**options):
    return lambda: library(own_soname="libx.so.1", **options)


def demo(folder, fast=None, files=(), init=IMPORTS, suffix=SUFFIX, name="demo", record=None, **options):  # fmt: skip
    members = {"__init__.py": init, f"fast{suffix}": fast or module(), **dict(files)}
    members = {f"{name}/{path}": made() if callable(made) else made for path, made in members.items()}  # fmt: skip
    if record:
        members[f"{name}-1.0.dist-info/jetwheel-build.json"] = json.dumps({"format": 1} | record)
    return pack(folder, members, name, "1.0", **options)


def needing(*sonames, **options):
    return {"fast": module(needs=sonames), **options}


def too_new(soname, version):
    return {"fast": module(versions=((soname, version),))}


CANNOT_WORK = {
    "no run path": ({"fast": module(**NEEDS_X), "files": {"lib/libx.so.1": libx()}}, THOR, "libraries", "no run path leads"),
    "another file name": ({"fast": module(**FINDS_X), "files": {"lib/libx.so.1.2.3": libx()}}, THOR, "libraries", "another name"),
    "x86-64 suffix": ({"suffix": ".cpython-312-x86_64-linux-gnu.so"}, THOR, "python", "will not import"),
    "musl suffix": ({"suffix": ".cpython-312-aarch64-linux-musl.so"}, THOR, "python", "will not import"),
    "free-threaded suffix": ({"suffix": ".cpython-312t-aarch64-linux-gnu.so"}, THOR, "python", "will not import"),
    "abi3 over one Python": ({"tag": "cp38-abi3-linux_aarch64"}, ORIN, "python", "Python 3.10 on Linux aarch64 will not"),
    "renamed module": ({"fast": module(name="slow")}, THOR, "python", "no PyInit"),
    "another CUDA's package": (needing("libcublas.so.12", requires=["nvidia-cublas>=13"]), THOR, "libraries", "another CUDA major"),
    "another cuda-toolkit": (needing("libcublas.so.12", requires=["cuda-toolkit[cublas]==13.0.2"]), THOR, "libraries", "another CUDA major"),
    "another cuDNN's package": (needing("libcudnn.so.8", requires=["nvidia-cudnn-cu12>=9.1"]), THOR, "libraries", "needs cuDNN 8"),
    "cuDNN's frontend": (needing("libcudnn.so.8", requires=["nvidia-cudnn-frontend"]), THOR, "libraries", "needs cuDNN 8"),
    "TensorRT 8": (needing("libnvinfer.so.8"), ORIN, "libraries", "has TensorRT 10"),
    "needs a namesake of cuBLAS": (needing("libcublas_ext.so"), THOR, "libraries", "unknown"),
    "holds a namesake of cuBLAS": ({"fast": module(needs=("libcublas_ext.so",), run_path="$ORIGIN"), "files": {"libcublas_ext.so": lambda: library(FITS, fatbin("sm_90"))}}, THOR, "gpu-code", "In 1 of 2"),
    "FFmpeg 4": (needing("libavcodec.so.58"), THOR, "libraries", "It has libavcodec.so.60"),
    "another libpython": (needing("libpython3.10.so.1.0"), THOR, "libraries", "Ubuntu 24.04"),
    "libcrypt 2": (needing("libcrypt.so.2"), ORIN, "libraries", "It has libcrypt.so.1"),
    "OpenSSL 1.1": (needing("libssl.so.1.1"), ORIN, "libraries", "It has libssl.so.3"),
    "packed relocations": (too_new("libc.so.6", "GLIBC_ABI_DT_RELR"), ORIN, "symbols", "GLIBC_ABI_DT_RELR"),
    "libgcc": (too_new("libgcc_s.so.1", "GCC_14.0.0"), ORIN, "symbols", "the libgcc of"),
    "libgomp": (too_new("libgomp.so.1", "GOMP_6.0"), THOR, "symbols", "the libgomp of"),
    "newer glibc function": ({"fast": module(imports=("strlcpy",))}, ORIN, "symbols", "strlcpy"),
    "own symbol": ({"fast": module(imports=("missing_kernel",), needs=("libc.so.6", "libcudart.so.13"))}, THOR, "symbols", "missing_kernel"),
    "own symbol beside torch": ({"fast": module(imports=("_Z11cutlass_moeRN2at6TensorE", "_ZN2at5emptyEv"), needs=("libc10.so",))}, THOR, "symbols", "supplies: _Z11cutlass_moeRN2at6TensorE."),
    "two C++ ABIs": ({"fast": module(imports=("_Z3runSs",), needs=("libx.so.1", "libstdc++.so.6"), run_path="$ORIGIN/lib"), "files": {"lib/libx.so.1": libx(exports=("_Z3runNSt7__cxx1112basic_stringIcEE",))}}, THOR, "symbols", "_GLIBCXX_USE_CXX11_ABI"),
    "a reworded failure": (needing("libnccl.so.2", init="try:\n    from . import fast\nexcept ImportError:\n    raise RuntimeError\n"), THOR, "libraries", "NCCL"),
    "fatbin member": ({"files": {"k.fatbin": fatbin("sm_90")}}, THOR, "gpu-code", "sm_90 (k.fatbin)"),
    "static library": ({"files": {"libk.a": b"!<arch>\n" + bytes(60) + fatbin("sm_90")}}, THOR, "gpu-code", "sm_90 (libk.a)"),
    "cubin": ({"files": {"k.cubin": CUBIN}}, THOR, "gpu-code", "sm_90 (k.cubin)"),
    "Hopper kernels alone": ({"fast": module(HOPPER)}, THOR, "gpu-code", "--package demo --target thor-jp7.0"),
    "Hopper kernels and a helper": ({"fast": module(FITS, *[HOPPER] * 11)}, THOR, "gpu-code", "only sm_90a"),
    "ordinary kernels lack it": ({"fast": module(FITS, FITS, fatbin("sm_80", "sm_90"), HOPPER)}, THOR, "gpu-code", "only sm_80, 90"),
    "our build fell back to the CPU": ({"record": {"gpu_code": "required"}}, THOR, "gpu-code", "CPU-only"),
    "our build knows the stubs": ({"fast": module(run_path="/usr/local/cuda/lib64/stubs"), "record": {"cross": True}}, ORIN, "libraries", "stubs"),
    "our build knows its folder": ({"fast": module(run_path="/home/me/build"), "record": {"cross": True}}, ORIN, "libraries", "/home/me/build"),
    "newer cuDNN": (needing("libcudnn.so.9", record={"toolchain": {"cudnn": "9.10.2"}}), ORIN, "libraries", "has cuDNN 9.3"),
}  # fmt: skip

MAY_NOT_WORK = {
    "loaded first by name": ({"fast": module(**NEEDS_X), "files": {"lib/libx.so.1": libx()}, "init": PRELOADS}, THOR, "libraries", "loads that first"),
    "symbol of a global library": ({"fast": module(imports=("run",)), "files": {"lib/libx.so.1": libx(exports=("run",))}, "init": PRELOADS.replace("')", "', os.RTLD_GLOBAL)")}, THOR, "symbols", "RTLD_GLOBAL"),
    "optional module": ({"files": {f"sparse{SUFFIX}": module(name="sparse", needs=("libcudss.so.0",))}}, THOR, "libraries", "Only the optional demo.sparse"),
    "a caught failure": (needing("libcudss.so.0", init="try:\n    from . import fast\nexcept ImportError:\n    fast = None\n"), THOR, "libraries", "optional demo.fast"),
    "optional library": ({"files": {"libheic.so": lambda: library(needs=("libavcodec.so.58",))}}, THOR, "libraries", "optional libheic.so"),
    "helper for x86-64": ({"files": {"attach_amd64.so": lambda: library(machine="x86_64")}}, THOR, "machine", "optional attach_amd64.so"),
    "apt": (needing("libavcodec.so.58", "libopenblas.so.0"), ORIN, "libraries", "apt-get install libavcodec58 libopenblas0"),
    "a dependency may bring it": (needing("libtvm_ffi.so", requires=["apache-tvm-ffi"]), THOR, "libraries", "unknown here"),
    "a dependency out of reach": (needing("libnccl.so.2", requires=["nvidia-nccl-cu13"]), THOR, "libraries", "no run path leads there"),
    "the lists leave it open": (needing("libgsl.so.25"), ORIN, "libraries", "Try: sudo apt-get install libgsl25"),
    "abi3 over this Python": ({"tag": "cp38-abi3-linux_aarch64"}, THOR, "python", "only Python 3.12"),
    "CPU-only flash-attn": ({"name": "flash_attn"}, THOR, "gpu-code", "--package flash-attn"),
}  # fmt: skip

WORKS = {
    "Hopper kernels beside": ({"fast": module(FITS, HOPPER, HOPPER)}, THOR),
    "bundled": ({"fast": module(imports=("run", "PyErr_Clear", "memcpy"), **FINDS_X), "files": {"lib/libx.so.1": libx(exports=("run",))}}, THOR),
    "Ubuntu's image": (needing("libffi.so.8", "libsqlite3.so.0", "libGL.so.1"), ORIN),
    "JetPack's own": (needing("libnvbufsurface.so.1.0.0", "libcudla.so.1", "libnvinfer.so.10"), ORIN),
    "a dependency's CUDA": ({"fast": module(needs=("libcublas.so.12",), run_path="$ORIGIN/../nvidia/cublas/lib"), "requires": ["nvidia-cublas-cu12"]}, THOR),
    "newer glibc": ({"fast": module(imports=("strlcpy",), versions=(("libc.so.6", "GLIBC_ABI_DT_RELR"),))}, THOR),
    "a module for each Python": ({"files": {"fast.cpython-310-aarch64-linux-gnu.so": module(needs=("libgone.so",))}}, THOR),
    "one core for each FFmpeg": ({"init": IMPORTS + "def load(n):\n    return f'libcore{n}.so'\n", "files": {"libcore4.so": lambda: library(needs=("libtiff.so.5",)), "libcore6.so": lambda: library(needs=("libtiff.so.6",))}}, THOR),
    "NCCL for an optional part": ({"files": {f"many{SUFFIX}": module(name="many", needs=("libnccl.so.2",))}}, ORIN),
    "debug information": ({"files": {f"fast{SUFFIX}.debug": lambda: library()[:900]}}, THOR),
    "a cubin for each GPU": ({"files": {"a.cubin": CUBIN, "b.fatbin": FITS}}, THOR),
    "compiles as it runs": ({"name": "flash_attn", "record": {"gpu_code": "none"}}, THOR),
    "its own version.py": ({"files": {"version.py": "__version__ = 'unknown'\n"}}, THOR),
}  # fmt: skip


def says(result, level, check, phrase):
    return [f for f in findings(result, level, check) if phrase in f"{f['message']} {f['fix']}"]


@pytest.mark.slow
@pytest.mark.parametrize("case", CANNOT_WORK)
def test_what_cannot_work_is_an_error(verify, tmp_path, case):
    options, target, check, phrase = CANNOT_WORK[case]
    result = verify(demo(tmp_path, **options), target)
    assert says(result, "error", check, phrase) and failed_checks(result) == {check}, result.out
    assert all(finding["fix"] for finding in findings(result, "error"))


@pytest.mark.slow
@pytest.mark.parametrize("case", MAY_NOT_WORK)
def test_what_may_not_work_is_a_warning(verify, tmp_path, case):
    options, target, check, phrase = MAY_NOT_WORK[case]
    result = verify(demo(tmp_path, **options), target)
    assert says(result, "warning", check, phrase) and result.json["ok"], result.out


@pytest.mark.slow
@pytest.mark.parametrize("case", WORKS)
def test_what_works_passes_even_strictly(verify, tmp_path, case):
    options, target = WORKS[case]
    result = verify(demo(tmp_path, **options), target, "--strict")
    assert result.json["ok"], result.out


@pytest.mark.parametrize(("held", "failing"), [("libcore.so.2", set()), ("libcore.so.3", {"libraries"})])  # fmt: skip
def test_a_dependency_at_hand_is_looked_into(verify, tmp_path, held, failing):
    demo(tmp_path, **needing("libcore.so.2", requires=["engine-core"]))
    pack(tmp_path, {f"engine_core/{held}": library()}, "engine_core", "1.0")
    result = verify(tmp_path)
    assert failed_checks(result) == failing and not findings(result, "warning", "libraries")


def test_a_cure_names_the_package_and_what_the_board_has(verify, tmp_path):
    wheel = demo(tmp_path, **needing("libcudnn.so.8", name="mamba_ssm"))
    [error] = findings(verify(wheel, ORIN), "error")
    assert error["fix"] == (
        "Use a wheel made for JetPack 6.2 (CUDA 12.6, cuDNN 9), or: "
        "jetwheel build --package mamba-ssm --target orin-jp6.2"
    )


@pytest.mark.parametrize(
    ("target", "code", "need", "failing"),
    [
        ("xavier-jp5.1", "sm_72", "libcudart.so.11.0", set()), ("Orin NX (JetPack 5.1.2)", "sm_87", "libssl.so.1.1", set()),
        ("xavier", "sm_87", "libcudnn.so.8", {"gpu-code"}), ("orin-jp5.1", "sm_87", "libcudart.so.12", {"libraries"}),
    ],
)  # fmt: skip
def test_jetpack_5_is_a_target_for_verifying(verify, tmp_path, target, code, need, failing):
    result = verify(demo(tmp_path, module(fatbin(code), needs=(need,))), target)
    assert failed_checks(result) == failing
    assert not any("--package" in finding["fix"] for finding in findings(result, "error"))


def test_building_for_jetpack_5_stays_refused(jetwheel):
    jetwheel("plan", "--target", "orin-jp5.1").expect(2, "JetPack 5 is for")


def test_cmakes_second_copy_of_a_library_fails_no_wheel(jetwheel, tmp_path):
    members = {"demo/__init__.py": "", "lib/libcommon.so": library(**NEEDS_X)}
    for path in ("lib/libx.so", "lib/libx.so.1", "demo/lib/libx.so", "demo/lib/libx.so.1"):
        members[path] = libx()()
    wheel = pack(tmp_path, members, "demo", "1.0")
    jetwheel("verify", wheel, "--target", THOR).expect(0, "no run path leads", "optional libcommon")


@pytest.mark.parametrize(("init", "failing"), [("", set()), ("import _helper\n", {"python"})])
def test_a_library_for_ctypes_may_be_named_like_a_module(verify, tmp_path, init, failing):
    wheel = pack(tmp_path, {"uinput/__init__.py": init, f"_helper{SUFFIX}": library()}, "python_uinput", "1.0")  # fmt: skip
    assert failed_checks(verify(wheel, THOR)) == failing
