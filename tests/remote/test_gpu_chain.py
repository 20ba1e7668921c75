"""`doctor --python`, on environments that are broken on purpose. A small C library is the driver."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.remote.conftest import make_environment
from tests.support import need, snapshot, write_files

DRIVER = r"""
#include <stdlib.h>
#include <string.h>
int cuInit(int flags) { char* seen = getenv("CUDA_VISIBLE_DEVICES"); return seen && strcmp(seen, "0") ? 100 : STATUS; }
int cuDriverGetVersion(int* version) { *version = 12060; return 0; }
int cuDeviceGetAttribute(int* value, int which, int device) { *value = which == 75 ? 8 : 7; return 0; }
int cuDeviceGetName(char* name, int size, int device) { strcpy(name, "Orin"); return 0; }
int blas(void) { return STATUS; }
"""
TORCH = """
import ctypes, types
__version__ = "2.6.0"
CUDA, ARCHS, BLAS, ERROR = {cuda!r}, {archs!r}, {blas!r}, {error!r}
blas = ctypes.CDLL(BLAS) if CUDA else None
version = types.SimpleNamespace(cuda=CUDA)
cuda = types.SimpleNamespace(get_arch_list=lambda: ARCHS)

class tensor:
    def __init__(self, values, device):
        if "sm_87" not in ARCHS:
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        if blas.blas() or CUDA != "12.6":
            raise RuntimeError("CUBLAS_STATUS_NOT_INITIALIZED")
    def __add__(self, other): return [2, 4, 6, 8 + ERROR]
    def __matmul__(self, other): return [7, 10, 15, 22]
    def __getitem__(self, index): return self

nn = types.SimpleNamespace(functional=types.SimpleNamespace(conv2d=lambda *_: [30]))
"""


def torch(folder, cuda="12.6", archs=("sm_87",), blas="libcublas.so.12", error=0):
    return write_files(folder, {"torch/__init__.py": TORCH.format(cuda=cuda, archs=list(archs), blas=blas, error=error)})  # fmt: skip


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    need(shutil.which("cc"), "a C compiler")
    folder = tmp_path_factory.mktemp("libraries")
    for status in (0, 34, 803):
        command = [
            "cc",
            "-shared",
            "-fPIC",
            f"-DSTATUS={status}",
            "-xc",
            "-",
            "-o",
            folder / str(status),
        ]
        subprocess.run(command, input=DRIVER, text=True, check=True)
    return folder


class Machine:
    """A healthy Orin with torch, until a method breaks it. Its python sets its variables."""

    def __init__(self, folder, root, libraries):
        self.folder, self.root, self.libraries = folder, root, libraries
        self.environment = make_environment(folder / "env")
        self.site = torch(next(self.environment.glob("lib/*/site-packages")))
        self.variables, self.launcher = {"LD_LIBRARY_PATH": str(folder / "lib")}, []
        self.put("lib/libcuda.so.1", 0)
        self.put("lib/libcublas.so.12", 0)
        write_files(root, {"dev/nvmap": "", "dev/nvgpu/igpu0/ctrl": ""})

    def put(self, name, status):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.libraries / str(status), self.folder / name)

    @property
    def python(self):
        words = ["env", "-u", "CUDA_VISIBLE_DEVICES", *(f"{k}={v}" for k, v in self.variables.items()), *self.launcher]  # fmt: skip
        script = self.folder / "python"
        script.write_text(f'#!/bin/sh\nexec {shlex.join([*words, str(self.environment / "bin/python")])} "$@"\n')  # fmt: skip
        script.chmod(0o755)
        return script

    def container_without_runtime(self):
        self.put("lib/libcuda.so.1", 34)
        shutil.rmtree(write_files(self.root, {".dockerenv": ""}) / "dev")

    def no_nodes(self):
        self.put("lib/libcuda.so.1", 803)
        shutil.rmtree(self.root / "dev")

    def not_in_the_group(self):
        self.put("lib/libcuda.so.1", 803)
        (self.root / "dev/nvmap").chmod(0)
        if os.geteuid() == 0:
            os.chown(self.root / "dev/nvmap", 0, 44)
            self.launcher = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"]

    def hidden_device(self):
        self.variables["CUDA_VISIBLE_DEVICES"] = ""

    def driver_of_another_kernel(self):
        self.put("lib/libcuda.so.1", 803)

    def newer_cuda(self):
        torch(self.site, cuda="13.0")

    def stub_first(self, name="libcuda.so.1"):
        self.put(f"stubs/{name}", 34)
        self.variables["LD_LIBRARY_PATH"] = f"{self.folder}/stubs:{self.folder}/lib"

    def other_cublas_first(self):
        self.stub_first("libcublas.so.12")

    def library_of_another_jetpack(self):
        torch(self.site, blas="libcudnn.so.7")
        write_files(self.root, {"usr/lib/aarch64-linux-gnu/libcudnn.so.9": ""})

    def cpu_only(self):
        torch(self.site, cuda=None)

    def hidden_by_a_cpu_copy(self):
        self.variables["PYTHONPATH"] = torch(self.folder / "mine", cuda=None)

    def overwritten_by_its_twin(self):
        names = (f"{name}-1.dist-info/METADATA" for name in ("onnxruntime", "onnxruntime_gpu"))
        source = "def get_available_providers(): return ['CPUExecutionProvider']"
        write_files(self.site, {"onnxruntime/__init__.py": source, **dict.fromkeys(names, "Version: 1\n")})  # fmt: skip

    def cpu_only_beside_a_stand_in(self):
        self.overwritten_by_its_twin()
        write_files(self.site, {"onnxruntime-1.dist-info/METADATA": "Version: 1+standin\n"})

    def no_framework(self):
        shutil.rmtree(self.site / "torch")

    def for_another_gpu(self):
        torch(self.site, archs=("sm_90", "compute_120"))

    def wrong_numbers(self):
        torch(self.site, error=1)

    def crashing(self):
        with (self.site / "torch/__init__.py").open("a") as source:
            source.write("tensor.__add__ = lambda *_: ctypes.string_at(0)\n")


@pytest.fixture
def machine(tmp_path, libraries):
    need(sys.platform == "linux", "Linux")
    return Machine(tmp_path, tmp_path / "the board's", libraries)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "link", "phrase"),
    [
        ("container_without_runtime", "container", "--runtime=nvidia"),
        ("no_nodes", "devices", "no device node"),
        ("not_in_the_group", "devices", "may not open /dev/nvmap"),
        ("hidden_device", "devices", "unset CUDA_VISIBLE_DEVICES"),
        ("driver_of_another_kernel", "driver", "error 803"),
        ("newer_cuda", "driver", "built with CUDA 13.0, and the driver runs 12.6"),
        ("stub_first", "libraries", "stubs out of LD_LIBRARY_PATH"),
        ("other_cublas_first", "libraries", "stubs/libcublas.so.12 hides the copy that works"),
        ("library_of_another_jetpack", "libraries", "has libcudnn.so.9"),
        ("cpu_only", "package", "is CPU-only."),
        ("hidden_by_a_cpu_copy", "package", "mine out of PYTHONPATH"),
        ("overwritten_by_its_twin", "package", "have overwritten each other"),
        ("no_framework", "package", "no GPU framework"),
        ("for_another_gpu", "gpu-code", "no code that runs on sm_87, only for sm_90"),
        ("cpu_only_beside_a_stand_in", "package", "is CPU-only."),
        ("wrong_numbers", "kernel", "wrong result"),
        ("crashing", "kernel", "Segmentation fault"),
    ],
)
def test_the_first_broken_link_is_named(jetwheel, machine, fault, link, phrase):
    getattr(machine, fault)()
    result = jetwheel("doctor", "--python", machine.python, "--root", machine.root, "--json")
    broken = result.expect(1).json["first_broken"]
    assert broken["link"] == link and phrase in f"{broken['message']} {broken['fix']}", broken


@pytest.mark.slow
def test_over_ssh_a_healthy_one_passes_and_nothing_changes(jetwheel, board, machine):
    write_files(machine.site, {"cv2.py": "def getBuildInformation(): return 'NVIDIA CUDA: NO'"})
    write_files(machine.folder, {".bashrc": "export LD_PRELOAD=libgomp.so.1\n"})
    board.before_each_command(f"export HOME={machine.folder}")
    command = ("doctor", "--on", board.address, "--python", machine.python)
    before = snapshot(machine.folder)
    jetwheel(*command).expect(0, "Orin (sm_87)", "libcublas.so.12 from", "~/.bashrc sets LD_PRELOAD", "It computed on the GPU", "as is usual")  # fmt: skip
    assert snapshot(machine.folder) == before

    machine.put("env/site-packages/nvidia/cublas/lib/libcublas.so.12", 34)
    torch(machine.site, blas=str(next(machine.environment.rglob("libcublas.so.12"))))
    jetwheel(*command).expect(1, "The first broken link is `libraries`", "for Arm servers")
