import platform
import shutil

import pytest

from tests.support import need, write_files
from tests.support.wheels import failed_checks, fatbin, library, pack

HERE = f"{platform.machine()}-unknown-linux-gnu"


@pytest.mark.slow
@pytest.mark.network
def test_a_static_build_links_with_two_lines_wherever_it_is_moved(
    jetwheel, upstream, home, answers
):
    upstream()
    folder = home / "target" / HERE
    jetwheel("libtorch", "--target", HERE).expect(0, "find_package(Torch REQUIRED)")
    archives = sorted(path.name for path in folder.glob("lib/*.a"))
    assert archives == ["libc10.a", "libhelper.a", "libtorch.a", "libtorch_cpu.a"]
    assert sorted(path.name for path in folder.iterdir()) == ["include", "lib"]
    assert answers(folder) == ["42", "42"]
    assert "C10_MOBILE" in (folder / "lib/pkgconfig/torch.pc").read_text()
    assert "no work to do" not in jetwheel("libtorch", "--verbose", "--clean").expect(0, "operator.cpp").out  # fmt: skip
    assert "operator.cpp" not in jetwheel("libtorch", "--verbose").expect(0).out

    def failed(*flags):
        return failed_checks(jetwheel("verify", "--wheel", folder, "--json", *flags))

    assert failed() == set()
    assert failed("--target", "i686-linux-android") == {"machine"}
    (folder / "lib/libhelper.a").unlink()
    jetwheel("verify", "--wheel", folder).expect(1, "lacks lib/libhelper.a")
    (folder / "lib/jetwheel-libtorch.json").unlink()
    (folder / "lib/libc10.a").write_bytes((folder / "lib/libc10.a").read_bytes()[:-50])
    jetwheel("verify", "--wheel", folder).expect(1, "libc10.a is cut off", "no list of its files")
    jetwheel("libtorch").expect(2, "is in the way")


@pytest.mark.slow
@pytest.mark.network
def test_shared_and_full_with_objects_elsewhere(jetwheel, upstream, home, tmp_path, answers, monkeypatch):  # fmt: skip
    upstream()
    monkeypatch.setenv("BUILD_ROOT", str(write_files(tmp_path / "objects", {"mine": "kept"})))
    jetwheel("libtorch", "--shared", "--full", "--clean", "--out", tmp_path / "out").expect(0)
    assert answers(tmp_path / "out") == ["42", "42"]
    assert (tmp_path / "out/lib/libtorch_cpu.so").exists() and (tmp_path / "objects/mine").exists()
    assert "C10_MOBILE" not in (tmp_path / "out/lib/pkgconfig/torch.pc").read_text()
    assert list(tmp_path.glob("objects/*/build.ninja")) and not list(home.glob("src/*/build"))


@pytest.mark.slow
@pytest.mark.network
def test_for_another_machine(jetwheel, upstream, home, answers):
    need(platform.machine() == "x86_64" and shutil.which("qemu-aarch64"), "x86-64 and qemu-user")
    upstream()
    triple = "aarch64-unknown-linux-gnu"
    jetwheel("libtorch", "--target", triple).expect(0, "ELF for aarch64", "--toolchain")
    cross = home / f"cache/trees/libtorch-v2.9.1-{triple}/cross"
    assert answers(home / "target" / triple, cross) == ["42", "42"]
    jetwheel("verify", "--wheel", home / "target" / triple, "--target", "thor-jp7.2").expect(0)


@pytest.mark.slow
@pytest.mark.network
def test_a_release_without_the_lite_interpreter_and_a_failure(jetwheel, upstream, home):
    upstream(**{"CMakeLists.txt": "project(Torch NONE)\nmessage(FATAL_ERROR broken)\n"})
    jetwheel("libtorch").expect(1, "has no lite interpreter", "First error: CMake Error")
    jetwheel("libtorch", "--lite").expect(2, "have no BUILD_LITE_INTERPRETER")
    assert not (home / "target").exists()


@pytest.fixture
def wheel(tmp_path):
    files = {
        f"torch/lib/lib{name}.so": library()
        for name in ("torch", "torch_cpu", "c10", "torch_python")
    }
    files |= {
        "torch/lib/libtorch_cuda.so": library(fatbin("sm_110"), needs=("libcudart.so.13",)),
        "torch.libs/libgomp-12345678.so.1": library(),
        "torch/include/ATen/ATen.h": "",
        "torch/share/cmake/Torch/TorchConfig.cmake": 'set(TORCH_CXX_FLAGS "-D_GLIBCXX_USE_CXX11_ABI=0")',
    }
    return lambda **options: pack(tmp_path, files, **options)


def test_a_wheel_gives_a_shared_cuda_libtorch(jetwheel, wheel, home):
    jetwheel("libtorch", "--from-wheel", wheel()).expect(0, "sm_110")
    folder = home / "target/aarch64-unknown-linux-gnu"
    names = {path.name for path in folder.glob("lib/*.so*")}
    assert "libgomp-12345678.so.1" in names and "libtorch_python.so" not in names
    described = (folder / "lib/pkgconfig/torch.pc").read_text()
    assert "-D_GLIBCXX_USE_CXX11_ABI=0" in described
    assert described.index("--no-as-needed") < described.index("libtorch_cuda.so")
    jetwheel("verify", "--wheel", folder, "--target", "thor-jp7.0").expect(0, "holds sm_110")
    on_orin = jetwheel("verify", "--wheel", folder, "--target", "orin-jp6.2", "--json")
    assert failed_checks(on_orin) == {"gpu-code", "libraries"}
    assert not (home / "src").exists()


def test_what_gives_no_libtorch_is_refused(jetwheel, wheel, home, tmp_path):
    take = ("libtorch", "--from-wheel")
    jetwheel(*take, wheel(), "--lite").expect(2, "takes no --lite")
    jetwheel(*take, wheel(), "--target", "x86_64-apple-darwin").expect(2, "is for aarch64")
    jetwheel(*take, wheel(after_record={"torch/include/ATen/ATen.h": "x"})).expect(2, "ATen.h")
    jetwheel(*take, pack(tmp_path, {}, "other")).expect(2, "holds no libtorch")
    jetwheel(*take, "absent.whl").expect(2, "is not a file")
    assert not (home / "target").exists()


def test_clean_leaves_a_folder_that_it_has_not_built_in(jetwheel, upstream, tmp_path):
    upstream()
    command = ("libtorch", "--target", HERE, "--build-root", tmp_path / "fast")
    own = write_files(tmp_path / f"fast/libtorch-v2.9.1-{HERE}", {"thesis.tex": "mine"})
    jetwheel(*command, "--clean").expect(2, "has not built in")
    assert (own / "thesis.tex").read_text() == "mine"
