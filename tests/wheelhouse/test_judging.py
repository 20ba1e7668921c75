import subprocess
from functools import partial

import pytest

from jetwheel.files import sha256_of
from tests.support import snapshot, write_files
from tests.support.servers import Quiet, serving
from tests.support.wheels import library, pack
from tests.wheelhouse.index import ARM, native, rows, statuses, versions

AT_ADD, AT_OLD_ABI = "_ZN2at3addEv", "_ZN2at4nameERKSs"


def downloaded(home):
    return sorted(path.name.partition("-")[0] for path in home.glob("cache/downloads/*/*.whl"))


def torch_files(*codes, **options):
    return native("torch", *codes, exports=(AT_ADD,), **options)


@pytest.mark.slow
def test_each_package_gets_a_verdict_a_reason_and_who_needs_it(judge, index, home):
    index.wheel("app", requires=["kernels", "closed", "fast", "plain"])
    index.wheel("plain")
    index.wheel("fast", files=native("fast", "sm_110"))
    index.wheel("closed", files=native("closed", "sm_90"))
    index.wheel("kernels", files=native("kernels", "sm_90"))
    index.sdist("kernels", "1.0", {"setup.py": ""})
    result = judge("app\n", "--json").expect(1)
    assert statuses(result) == {
        "app": "pure Python",
        "plain": "pure Python",
        "fast": "fits",
        "kernels": "must be built",
        "closed": "cannot work",
    }
    found = rows(result)
    assert (found["app"]["via"], found["closed"]["via"]) == (["requirements.txt"], ["app"])
    assert "sm_110" in found["closed"]["reason"] and not result.json["ok"]
    assert {"file", "ok", "findings", "fits", "build_record"} <= found["fast"].keys()
    assert {(row["target"], row["python"]) for row in found.values()} == {("thor-jp7.0", "3.12")}
    assert downloaded(home) == ["closed", "fast", "kernels"]
    judge().expect(1, "5 packages: fits 1, pure Python 2", "jetwheel build --requirements")
    judge(None, "--allow", "gpu-code").expect(0)


@pytest.mark.parametrize(("caching", "times"), [("no-cache", 1), ("no-store", 2)])
def test_an_index_page_is_read_once_if_it_may_be_kept(judge, index, monkeypatch, caching, times):
    asked = []

    class Counting(Quiet):
        def end_headers(self):
            asked.append(self.path)
            self.send_header("Cache-Control", caching)
            super().end_headers()

    index.wheel("fast", files=native("fast", "sm_110"))
    with serving(partial(Counting, directory=index.folder)) as url:
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        assert statuses(judge("fast\n", "--json").expect(0)) == {"fast": "fits"}
    assert asked.count("/fast/") == times


@pytest.mark.slow
def test_verdicts_are_remembered_by_hash_and_target(judge, index, home):
    index.wheel("fast", files=native("fast", "sm_110"))
    judge("fast\n", "--dry").expect(0)
    assert not home.exists()
    judge().expect(0)
    next(home.glob("cache/downloads/*/*.whl")).unlink()
    judge().expect(0)
    assert not downloaded(home)
    assert statuses(judge(None, "--json", target="orin-jp6.2")) == {"fast": "cannot work"}


def test_markers_and_tags_are_the_boards(judge, index):
    for name in ("arm", "x86", "tegra", "old"):
        index.wheel(name)
    index.wheel("glibc", "1.0", files=native("glibc"))
    index.wheel("glibc", "2.0", files=native("glibc"), tag="cp310-abi3-manylinux_2_39_aarch64")
    text = (
        "arm; platform_machine == 'aarch64'\nx86; platform_machine == 'x86_64'\n"
        "tegra; 'tegra' in platform_release\nold; python_version < '3.11'\nglibc\n"
    )
    common = {"arm": "1.0", "tegra": "1.0"}
    assert versions(judge(text, "--json")) == common | {"glibc": "2.0"}
    assert versions(judge(text, "--json", target="orin-jp6.2")) == common | {"old": "1.0", "glibc": "1.0"}  # fmt: skip


@pytest.mark.slow
def test_no_packages_code_is_run(judge, index, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    backend = "[build-system]\nrequires = []\nbuild-backend = 'own:it'\nbackend-path = ['.']\n"
    index.wheel("plain")
    stated = "Metadata-Version: {}\nName: {}\nVersion: 1.0\nRequires-Dist: plain\n"
    index.sdist("legacy", "1.0", {"setup.py": code, "PKG-INFO": stated.format("2.1", "legacy")})
    index.sdist("modern", "1.0", {"setup.py": code, "PKG-INFO": stated.format("2.4", "modern")})
    index.sdist(
        "intree",
        "1.0",
        {"pyproject.toml": backend, "own.py": code, "PKG-INFO": "Name: intree\nVersion: 1.0\n"},
    )
    repo = write_files(tmp_path / "repo", {"setup.py": f"{code}setup(name=compute())"})
    subprocess.run(
        "git init -q && git add . && git commit -qm first", shell=True, cwd=repo, check=True
    )
    project = write_files(tmp_path / "my project", {"setup.py": f"{code}setup(name='mine', version='3.1')"})  # fmt: skip
    (project / "requirements.txt").write_text(
        f"legacy\nmodern\nintree\n-e .\ncloned @ git+{repo.as_uri()}\n"
    )
    before = snapshot(project)
    for _ in range(2):
        found = rows(judge(None, "--json").expect(1))
        unknown = {name for name, row in found.items() if "once its code has run" in row["reason"]}
        assert unknown == {"legacy", "intree", "mine", "cloned"}
    assert found["modern"]["status"] == "must be built"
    assert found["plain"]["via"] == ["legacy", "modern"]
    assert not (tmp_path / "ran").exists() and snapshot(project) == before


@pytest.mark.slow
def test_your_own_torch_wins_and_the_server_cuda_drops_out(judge, index, home):
    index.wheel("torch", "2.11.0", ["nvidia-cublas"], torch_files("sm_110"))
    index.wheel("nvidia_cublas", files=native("cublas"))
    (index.folder / "nvidia_cublas").rename(index.folder / "nvidia-cublas")
    index.wheel("vision", "2.0", ["torch==2.11.0"], native("vision", imports=(AT_ADD,)))
    index.wheel("vision", "1.0", ["torch==2.9.1"], native("vision", imports=(AT_ADD,)))
    found = rows(judge("vision\n", "--json", target="orin-jp6.2").expect(1))
    assert found["torch"]["status"] == "must be built" and found["nvidia-cublas"]["drops_out"]
    assert "torch that must be replaced" in found["vision"]["reason"]
    assert downloaded(home) == ["torch", "vision"]

    for label, code in (("cu126.sm87", "sm_87"), ("cu130.sm110", "sm_110")):
        pack(home / "wheels/py310", torch_files(code), "torch", f"2.9.1+{label}", ARM)
    ours = {"torch": "2.9.1+cu126.sm87", "vision": "1.0"}
    assert versions(judge(None, "--json", target="orin-jp6.2").expect(0)) == ours
    frozen = "vision==1.0\ntorch==2.9.1\nnvidia-cublas==1.0\n"
    judge(frozen, target="orin-jp6.2").expect(0, "Left out", "nvidia-cublas")
    assert versions(judge("torch>=2.10\n", "--json"))["torch"] == "2.11.0"


def test_your_own_build_replaces_the_same_release_under_another_label(judge, index, home):
    index.wheel("torch", "2.9.1+cu128", files=torch_files("sm_90"))
    pack(home / "wheels/py312", torch_files("sm_110"), "torch", "2.9.1+cu130.sm110", ARM)
    assert versions(judge("torch==2.9.1+cu128\n", "--json").expect(0)) == {"torch": "2.9.1+cu130.sm110"}  # fmt: skip


def test_a_library_for_several_gpus_needs_no_code_for_the_board(judge, index):
    index.wheel("nvidia_nvshmem_cu13", files=native("nvshmem_host", "sm_90"))
    (index.folder / "nvidia_nvshmem_cu13").rename(index.folder / "nvidia-nvshmem-cu13")
    judge("nvidia-nvshmem-cu13\n").expect(0, "fits")


@pytest.mark.slow
def test_wheels_are_judged_together(judge, index):
    def module(name, text):
        return {f"{name}/_c.abi3.so": library(exports=("PyInit__c",)) + text}

    index.wheel("torch", "2.11.0", files=torch_files("sm_110") | {"torch/version.py": "cuda = '13.0'"})  # fmt: skip
    index.wheel("numpy", "2.2")
    index.wheel("numpy", "1.26")
    index.wheel("good", "1.0", ["torch"], native("good", imports=(AT_ADD,)))
    index.wheel("oldabi", "1.0", ["torch"], native("oldabi", imports=(AT_OLD_ABI,)))
    index.wheel("cu12", "1.0+cu128", ["torch"], native("cu12", "ptx_90@8.7", imports=(AT_ADD,)))
    index.wheel("np1", "1.0", ["numpy"], module("np1", b"numpy.core._multiarray_umath"))
    index.wheel("np2", "1.0", ["numpy"], module("np2", b"numpy._core._multiarray_umath\0numpy.core._multiarray_umath"))  # fmt: skip
    for name in ("runtime", "runtimegpu"):
        index.wheel(name, files=native("runtime"))
    for _ in range(2):
        found = rows(
            judge("good\noldabi\ncu12\nnp1\nnp2\nnumpy>2\nruntime\nruntimegpu\n", "--json")
        )
        assert {name for name, row in found.items() if not row["ok"]} == {"oldabi", "cu12", "np1"}
    assert "another torch" in found["oldabi"]["reason"]
    assert "CUDA 12, and torch uses CUDA 13" in found["cu12"]["reason"]
    assert "NumPy 1" in found["np1"]["reason"]
    assert "runtimegpu also installs" in found["runtime"]["reason"]
    judge("np1\n").expect(0, "so numpy<2 is taken")
    judge("runtime\nruntimegpu\n", "--strict").expect(1)


def test_a_stale_record_is_no_fault_of_a_file_that_has_its_indexs_hash(judge, index):
    files = native("fast", "sm_110") | {"fast/data.txt": "old"}
    wheel = pack(index.folder / "fast", files, "fast", "1.0", ARM, after_record={"fast/data.txt": b"new"})  # fmt: skip
    link = f'<!DOCTYPE html><a href="{wheel.name}#sha256={sha256_of(wheel)}">{wheel.name}</a>'
    write_files(wheel.parent, {"index.html": link})
    assert statuses(judge("fast", "--json").expect(0)) == {"fast": "fits"}


@pytest.mark.slow
def test_the_needs_that_a_setup_script_spells_out_are_planned(judge, index, tmp_path):
    index.wheel("filters", "2.0")
    index.wheel("plots")
    old = {"PKG-INFO": "Metadata-Version: 1.1\nName: old\nVersion: 1.0\n", "setup.py": "1 / 0"}
    index.sdist("old", "1.0", old | {"old.egg-info/requires.txt": "plots\n\n[docs]\nsphinx\n"})
    script = "NEEDS = ['old']\n1 / 0\nsetup(name='App', install_requires=NEEDS, extras_require={'a': ['filters'], 'b': ['gone']})"
    write_files(tmp_path / "app", {"setup.py": script})
    found = rows(judge(f"-e {tmp_path}/app[a]\n", "--json").expect(1))
    assert {name: row["via"] for name, row in found.items()} == {"app": ["requirements.txt"], "filters": ["app"], "old": ["app"], "plots": ["old"]}  # fmt: skip
