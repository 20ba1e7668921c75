"""What PyTorch's CMake must be told when it cannot run what it compiles."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from jetwheel.build.cmake import HostTool
from jetwheel.build.recipe import CrossNeeds
from jetwheel.build.settings import is_on

# Its check runs a program outside the emulator, and on failure takes the ABI of before GCC 5.
CXX11_ABI = {"GLIBCXX_USE_CXX11_ABI": "1"}
_SLEEF_GENERATORS = ("mkrename", "mkdisp", "mkalias", "addSuffix")


def needs(source: Path, switches: Mapping[str, str], tools: Path, machine: str) -> CrossNeeds:
    built = []
    entries = dict(CXX11_ABI)
    if machine == "aarch64":
        entries["ASIMD_FOUND"] = "TRUE"  # it would read this machine's /proc/cpuinfo
    protobuf, sleef = source / "third_party/protobuf", source / "third_party/sleef"
    protoc = shutil.which("protoc")
    if is_on(switches.get("BUILD_CUSTOM_PROTOBUF", "1")) and (
        protobuf.is_dir() or not source.exists()
    ):
        top = protobuf if (protobuf / "CMakeLists.txt").exists() else protobuf / "cmake"
        settings = {"protobuf_BUILD_TESTS": "OFF", "protobuf_WITH_ZLIB": "OFF"}
        built.append(HostTool("protoc", top, ("protoc",), settings))
        protoc = str(tools / "protoc/protoc")
    if protoc:
        entries |= dict.fromkeys(
            ("CAFFE2_CUSTOM_PROTOC_EXECUTABLE", "PROTOBUF_PROTOC_EXECUTABLE"), protoc
        )
    if not is_on(switches.get("USE_SYSTEM_SLEEF", "0")) and (sleef.is_dir() or not source.exists()):
        off = ("SLEEF_BUILD_TESTS", "SLEEF_BUILD_DFT", "SLEEF_BUILD_GNUABI_LIBS")
        built.append(HostTool("sleef", sleef, _SLEEF_GENERATORS, dict.fromkeys(off, "OFF")))
        entries["NATIVE_BUILD_DIR"] = str(tools / "sleef")
    # A native build finds this out about OpenBLAS by running a program.
    return CrossNeeds(tuple(built), entries, {"PYTORCH_BLAS_USE_CBLAS_DOT": "ON"})
