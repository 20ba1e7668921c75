"""`install` of a wheelhouse, over a real sshd on loopback and on the machine itself."""

import fcntl
import os
import random
import subprocess
import sys

import pytest

from jetwheel.remote import staging
from tests.remote.conftest import make_environment, prints
from tests.support import need, snapshot, write_files
from tests.support.boards import pretend_board
from tests.support.wheels import library

pytestmark = pytest.mark.slow
VERSIONS = "import app, big; print(app.VERSION, big.VERSION)"


def release(number, weight=0, **more):
    """Two packages that work only beside the same release of each other."""
    app = {
        "app/__init__.py": f"import big\nVERSION = {number}\nassert big.VERSION == VERSION\ndef main(): print('app', VERSION)",
        f"app/only_in_{number}/__init__.py": "",
        f"app-{number}.dist-info/entry_points.txt": "[console_scripts]\nApp = app:main [extra]\n",
        f"app-{number}.data/data/share/app/{number}.txt": "",
        f"app-{number}.data/scripts/raw": "#!python\nimport app; print('raw', app.VERSION)\n",
    }
    big = {"big/__init__.py": f"VERSION = {number}", "big/weights": random.Random(number).randbytes(weight)}  # fmt: skip
    return {"app": (str(number), app), "big": (str(number), big), **more}


def contents(environment):
    return {name: data for name, (data, _) in snapshot(environment).items() if "__pycache__" not in name}  # fmt: skip


@pytest.fixture
def install(request, jetwheel, board, environment, monkeypatch, tmp_path):
    on = ("--on", board.address)
    if request.param == "on the board":
        pretend_board(monkeypatch, tmp_path / "here", "orin", "36.4.3")
        on = ()

    def run(*flags):
        result = jetwheel("install", "--python", environment, *on, *flags)
        result.row = lambda: result.json.get("boards", [result.json])[0]
        return result

    return run


@pytest.fixture
def install_on(jetwheel, board, environment):
    return lambda *flags: jetwheel(
        "install", "--on", board.address, "--python", environment, *flags
    )


@pytest.mark.parametrize("install", ["on the board", pytest.param("over ssh", marks=pytest.mark.large)], indirect=True)  # fmt: skip
def test_an_update_replaces_and_removes_and_can_be_unpinned(install, write_house, environment):
    mine = write_files(next(environment.glob("lib/*/site-packages")), {
        "mine-1.dist-info/METADATA": "Version: 1\nRequires-Dist: big<2\nRequires-Dist: shared\n", "mine.py": "",
    })  # fmt: skip
    write_house(release(1, gone=("1", {}), shared=("1", {})))
    before = contents(environment)
    install("--dry").expect(0, "Would install", "added  app")
    assert contents(environment) == before
    install().expect(0, "added  gone")
    prints(environment, "import app.only_in_1, gone")  # which leaves bytecode

    write_house(release(2))
    row = install("--json").expect(0, "app   1 -> 2", "mine, which is not in the wheelhouse, requires big<2").row()  # fmt: skip
    assert row["removed"] == [{"name": "gone", "version": "1"}] and row["applied"]
    assert prints(environment, VERSIONS) == "2 2"
    for script in ("App", "raw"):
        assert subprocess.check_output([environment / "bin" / script], text=True) == f"{script.lower()} 2\n"  # fmt: skip
    assert not list(mine.glob("gone*")) and not (mine / "app/only_in_1").exists()
    assert (mine / "mine.py").exists() and (mine / "shared").exists()
    assert os.listdir(environment / "share/app") == ["2.txt"] and not (environment / ".jetwheel").exists()  # fmt: skip
    assert (environment / "jetwheel-constraints.txt").read_text().split() == ["app==2", "big==2", "shared==1"]  # fmt: skip

    (mine / "big/__init__.py").unlink()
    assert [one["name"] for one in install("--json").expect(0).row()["replaced"]] == ["big"]
    install("--undo").expect(0, "jetwheel-constraints.txt")
    pip = (sys.executable, "-m", "pip", "--python", environment / "bin/python")
    subprocess.run([*pip, "uninstall", "-qy", "app", "big", "shared"], check=True)
    assert contents(environment) == before


@pytest.mark.parametrize("install", ["over ssh"], indirect=True)
def test_a_failed_check_changes_nothing(install, write_house, environment):
    write_house(release(1))
    install().expect(0)
    before = contents(environment)
    write_house(release(2) | {"app": release(1)["app"]})
    install().expect(1, "import app failed: AssertionError", "are as they were")
    assert contents(environment) == before
    install("--allow", "run").expect(0, "with run waived")
    assert prints(environment, "import big; print(big.VERSION)") == "2"


def test_only_what_changed_is_sent(install_on, board, write_house):
    many = {f"p{n}": ("1", {}) for n in range(2)}
    write_house(release(1, 3_000_000, **many))
    install_on().expect(0)
    passed = board.through_relay()
    folder = write_house(
        release(1, 3_000_000, **many, small=("1", {"small/a": os.urandom(200_000)}))
    )
    size = next(folder.glob("small-*")).stat().st_size
    assert install_on("--json").expect(0).json["boards"][0]["sent_bytes"] == size
    assert size < passed()["bytes"] < 1.1 * size + 200_000
    assert install_on("--json").expect(0).json["boards"][0]["sent_bytes"] == 0
    assert passed()["bytes"] < 200_000


def test_a_transfer_that_was_cut_off_goes_on_and_is_checked(install_on, board, write_house, environment):  # fmt: skip
    write_house(release(1, 4_000_000))
    for is_damaged in (True, False):
        board.through_relay(trouble="cut", bytes=3_000_000)
        install_on().expect(1, "was lost", "Run the same command")
        part = max(environment.glob(".jetwheel/wheels/*"), key=os.path.getsize)
        if is_damaged:
            part.write_bytes(bytes(part.stat().st_size))
        board.before_each_command("")
        sent = install_on("--json").expect(0).json["boards"][0]["sent_bytes"]
        assert sent > 4_000_000 if is_damaged else sent < 2_500_000
        assert prints(environment, VERSIONS) == "1 1"
        next(environment.glob("lib/*/site-packages/big/weights")).unlink()


@pytest.mark.parametrize(
    ("record", "phrases"),
    [
        ({"target": "orin-jp6.0"}, ("is for orin-jp6.0, and the board is orin-jp6.2", "--target orin-jp6.2")),
        ({"target": "host", "archs": ["11.0"]}, ("is for GPUs of 11.0, and this is 8.7",)),
        ({"python": "3.9"}, ("is for Python 3.9",)),
        ({"missing": {"torch": "why"}}, ("it lacks torch",)),
        ({"from_system": [{"name": "vpi", "modules": ["no_vpi"], "apt": ["python3-vpi"]}]}, ("sudo apt-get install python3-vpi",)),
        ({"wheels": [{"path": "app-1-py3-none-any.whl", "sha256": "0", "is_own": False}]}, ("does not have the hash",)),
    ],
)  # fmt: skip
@pytest.mark.parametrize("install", ["on the board"], indirect=True)
def test_refusals_change_nothing(install, write_house, environment, record, phrases):
    write_house(release(1), **record)
    before = snapshot(environment)
    install().expect(2, *phrases)
    assert snapshot(environment) == before and not (environment / ".jetwheel").exists()


def test_only_the_named_modules_of_the_system_are_seen(install_on, board, write_house, environment, tmp_path):  # fmt: skip
    system = write_files(tmp_path / "system", {
        "cv2/__init__.py": "OF = 'system'", "cv2_extra.py": "", "opencv-4.8.egg-info": "", "yaml.py": "",
    })  # fmt: skip
    board.before_each_command(f"export PYTHONPATH={system}")
    write_house(
        {"opencv_python": ("4", {"cv2/__init__.py": "OF = 'PyPI'"})}, requirements="other.txt"
    )
    install_on().expect(0)
    supplied = [{"name": "opencv", "modules": ["cv2"], "apt": [], "later": 1}]
    write_house(release(1), from_system=supplied, apt_packages=["libportaudio2"])
    install_on().expect(0, "removed  opencv-python", "From the system: cv2", "sudo apt-get install libportaudio2")  # fmt: skip
    code = "import cv2, importlib.metadata as m, importlib.util as u; print(cv2.OF, m.version('opencv'), u.find_spec('yaml'), u.find_spec('cv2_extra'))"  # fmt: skip
    assert prints(environment, code) == "system 4.8 None None"
    write_house(release(1) | {"opencv": ("4.8+standin", {})}, from_system=supplied)
    install_on().expect(0)
    code = "import cv2, importlib.metadata as m; print(cv2.OF, *(one.version for one in m.distributions(name='opencv')))"  # fmt: skip
    assert prints(environment, code) == "system 4.8+standin"
    write_house(release(1))
    install_on().expect(0)
    assert not list(environment.glob("lib/*/site-packages/jetwheel-system*"))
    assert (system / "cv2/__init__.py").exists()


def test_where_folders_cannot_be_swapped_the_files_are_moved(jetwheel, write_house, environment, monkeypatch, tmp_path):  # fmt: skip
    pretend_board(monkeypatch, tmp_path / "here", "orin", "36.4.3")
    monkeypatch.setattr(staging, "_exchange", lambda *_: False)
    for number in (1, 2):
        write_house(release(number))
        jetwheel("install", "--python", environment).expect(0)
        assert prints(environment, VERSIONS) == f"{number} {number}"
    assert not list(environment.rglob("only_in_1")) and not list(environment.rglob("*-1.dist-info"))


def test_an_install_that_lost_power_is_finished_and_a_second_one_waits(jetwheel, write_house, environment, monkeypatch, tmp_path):  # fmt: skip
    pretend_board(monkeypatch, tmp_path / "here", "orin", "36.4.3")
    write_house(release(1))
    with monkeypatch.context() as lost:
        lost.setattr(staging, "_finish", lambda _: None)
        jetwheel("install", "--python", environment)
    assert (environment / ".jetwheel/journal.json").exists() and not (environment / "bin/App").exists()  # fmt: skip

    monkeypatch.setattr(staging, "_LOCK_SECONDS", 0)
    other = os.open(environment, os.O_RDONLY)
    fcntl.flock(other, fcntl.LOCK_EX)
    jetwheel("install", "--python", environment).expect(2, "Another install")
    os.close(other)
    jetwheel("install", "--python", environment).expect(0, "No package changes")
    assert subprocess.check_output([environment / "bin/App"], text=True) == "app 1\n"


@pytest.mark.parametrize("name", ["3.99", "python3.99t", "absent/bin/python"])
def test_a_python_that_is_missing_is_not_taken_for_a_new_folder(jetwheel, write_house, name, tmp_path, monkeypatch):  # fmt: skip
    monkeypatch.chdir(tmp_path)
    write_house(release(1), target="host")
    jetwheel("install", "--python", name).expect(2, "is not a Python that runs")


@pytest.mark.parametrize("install", ["on the board"], indirect=True)
def test_a_cpu_only_wheel_of_the_lock_is_not_tried_on_the_gpu(install, write_house):
    files = {"cv2/__init__.py": "", "cv2/liba.so": library(machine=None)}
    write_house({"opencv_contrib_python": ("4.10.0.84", files)})
    assert "GPU parts" not in install().expect(0, "CPU-only").text


def test_a_wheel_cannot_write_outside(install_on, write_house, environment, tmp_path):
    write_house({"app": ("1", {"../../../../../../escaped": ""})})
    assert install_on().status and not list(tmp_path.rglob("escaped"))


@pytest.fixture
def small_disk(tmp_path):
    need(os.geteuid() == 0, "root, to mount a small disk")
    (disk := tmp_path / "disk").mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk])
    need(mounted.returncode == 0, "the right to mount")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_disk_without_room_is_refused(jetwheel, board, write_house, small_disk):
    write_house(release(1, 14_000_000))
    jetwheel("install", "--on", board.address, "--python", small_disk / "new").expect(
        2, "24.0 MB free"
    )
    assert not os.listdir(small_disk)


@pytest.mark.parametrize("rounds", [3, pytest.param(45, marks=pytest.mark.large)])
def test_the_old_or_the_new_environment_works_after_any_trouble(jetwheel, board, write_house, small_disk, rounds):  # fmt: skip
    environment, chance = make_environment(small_disk / "env"), random.Random(rounds)
    command, outcomes = ("install", "--on", board.address, "--python", environment), []
    for number in (1, 2):
        passed = board.through_relay()
        write_house(release(number, 2_500_000))
        jetwheel(*command).expect(0)
    whole = passed()
    for number in range(3, 3 + rounds):
        write_house(release(number, 2_500_000))
        # The last requests are those that unpack, check and commit.
        point = chance.choice([{"bytes": chance.randrange(whole["bytes"])}, {"requests": whole["requests"] - chance.randrange(12)}, {"requests": whole["requests"] - chance.randrange(4)}])  # fmt: skip
        trouble = ("cut", "fill", "kill")[number % 3]
        board.through_relay(trouble=trouble, file=str(small_disk / "filler"), leave=chance.randrange(3_000_000), after=chance.random() / 200, **point)  # fmt: skip
        result = jetwheel(*command)
        assert "Traceback" not in result.text
        old, new = f"{number - 1} {number - 1}", f"{number} {number}"
        found = prints(environment, f"import sys; sys.dont_write_bytecode = True; {VERSIONS}")
        assert found in (
            [new] if result.status == 0 else [old] if trouble == "fill" else [old, new]
        )
        assert subprocess.check_output([environment / "bin/App"], text=True) == f"app {found.split()[0]}\n"  # fmt: skip
        outcomes.append((trouble, result.status, "new" if found == new else "old"))
        (small_disk / "filler").unlink(missing_ok=True)
        board.before_each_command("")
        jetwheel(*command).expect(0)
        assert prints(environment, VERSIONS) == new and os.listdir(environment / "share/app") == [f"{number}.txt"]  # fmt: skip
    print(sorted((outcomes.count(one), *one) for one in set(outcomes)))
    assert any(status for _, status, _ in outcomes)
