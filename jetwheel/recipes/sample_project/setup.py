"""Builds the way PyTorch does: setuptools drives CMake, and the environment holds the settings."""

import os
import subprocess
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path(__file__).resolve().parent
BUILD = SOURCE / "build"
VERSION = os.environ.get("SAMPLE_BUILD_VERSION") or (SOURCE / "version.txt").read_text().strip()


class BuildWithCMake(build_ext):
    def build_extension(self, ext: Extension) -> None:
        if not (BUILD / "CMakeCache.txt").exists() or not (BUILD / "build.ninja").exists():
            forwarded = ("USE_", "CMAKE_", "TORCH_CUDA_ARCH_LIST")
            settings = [
                f"-D{name}={value}"
                for name, value in os.environ.items()
                if name.startswith(forwarded)
            ]
            settings.append("-DPYTHON_HEADERS=" + sysconfig.get_path("include"))
            subprocess.run(["cmake", "-S", SOURCE, "-B", BUILD, *settings], check=True)
        subprocess.run(["cmake", "--build", BUILD], check=True)
        extension = Path(self.get_ext_fullpath(ext.name))
        self.copy_file(str(BUILD / "_C.so"), str(extension))
        extension.with_name("version.py").write_text(f"__version__ = {VERSION!r}\n")


setup(
    name="jetwheel_sample",
    version=VERSION,
    description="One CUDA kernel, to prove a toolchain",
    packages=["jetwheel_sample"],
    ext_modules=[Extension("jetwheel_sample._C", sources=[])],
    cmdclass={"build_ext": BuildWithCMake},
)
