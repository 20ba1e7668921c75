"""The manual's commands work, its links resolve, and it names every flag and variable."""

import doctest
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from jetwheel.cli.adapter import TASKS, Task
from tests.delivery.small_torch import NO_TRIALS, small_torch
from tests.support import ROOT
from tests.support.command import INVOKE, NOX, run
from tests.support.wheels import fatbin, library, offer, pack, torch_wheel
from tests.wheelhouse.houses import source
from tests.wheelhouse.index import Index

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "bench/README.md"]
PAGES += sorted(ROOT.glob("docs/*.md"))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
COMMAND = re.compile(r"(?:^|\| |sudo -E |^(?:\w+=\S+ )+)((?:jetwheel|invoke|nox) .*)")
# These need root, a board, a GPU or an installation of jetwheel, or would run this suite again.
NOT_RUN = re.compile(r"sudo |source |pip install \.$|\.ci/run|nox -s tests|.*--thorough|.*--public")
# jetwheel sets these for the programs that it starts. Users do not.
INTERNAL_VARIABLES = re.compile(
    r"JETWHEEL_(CACHE_PROGRAM|CLUSTER_PROGRAMS|CXX_STANDARD|HEAVY_\w+|HOST_NAMESPACE|LAUNCHER"
    r"|JOB_LOCK|JOB_SLOTS|MEMORY_SLOTS|MESON_CROSS_FILE|NVCC_JOURNAL|RESOLVER|RUN|TREE|WRAPPERS)"
)


def typed_lines(text):
    """Yield each command of a page's code blocks, with the output that the page shows for it."""
    for language, body in BLOCK.findall(text):
        if language == "sh":
            for line in body.splitlines():
                yield re.sub(r"\s+# .*", "", line), ""
        elif language == "console":
            yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.M)


def commands_of(text):
    """List the jetwheel, Invoke and Nox commands in a page's code blocks and in its sentences."""
    inline = re.findall(r"`([^`]+)`", BLOCK.sub("", text))
    lines = [line for line, _ in typed_lines(text)] + [" ".join(span.split()) for span in inline]
    found = (COMMAND.search(line) for line in lines)
    return [shlex.split(match[1].partition(" > ")[0]) for match in found if match]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def sessions():
    listing = run(*NOX, "-l").expect(0).out
    return re.findall(r"^[-*] (\S+) ->", listing, re.M)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_command_parses(page, sessions, jetwheel, monkeypatch):
    monkeypatch.setattr(Task, "_run", parse_only)
    for words in commands_of(page.read_text()):
        if words[:2] == ["jetwheel", "nox"]:
            words = words[1:]
        if words[0] == "nox":
            words = task_behind(words, sessions)
        if words[1:] and "TASK" not in words:
            result = jetwheel(*words[1:])
            assert result.status == 0, f"{shlex.join(words)}: {result.text}"


def parse_only(task, typed, *, dry):
    """Stand in for running a task. A flag that takes many words also swallows unknown flags."""
    swallowed = [word for words in typed.values() for word in words if word.startswith("--")]
    assert set(swallowed) <= {"--dry"}, f"{task.title} has no flag {swallowed}"
    return 0


def task_behind(words, sessions):
    """Check the sessions that a Nox command names, and give the task that gets its flags."""
    own, _, passed = shlex.join(words).partition(" -- ")
    if own == "nox -l":
        return []
    assert own.startswith("nox -s "), own
    names = own.split()[2:]
    assert set(names) <= set(sessions), own
    if names == ["task"]:
        return ["jetwheel", *shlex.split(passed)]
    if names[0].startswith(("build", "sample")):
        return ["jetwheel", "build", *shlex.split(passed)]
    return []


def test_every_task_flag_and_variable_is_documented():
    manual = "\n".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")
    words = set(re.findall(r"[\w-]+", manual))
    flags = [pair for task in TASKS.values() for pair in task.flags.items()]
    code = "\n".join(path.read_text() for path in ROOT.glob("jetwheel/**/*.py"))
    own_variables = re.findall(r"JETWHEEL_[A-Z_]+", code)

    expected = {*TASKS, *(f"--{name}" for name, _ in flags)}
    expected |= {variable for _, flag in flags for variable in flag.variables}
    expected |= {name for name in own_variables if not INTERNAL_VARIABLES.fullmatch(name)}
    assert expected - words == set()


def test_every_link_resolves():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https://)([^)]+)\)", BLOCK.sub("", page.read_text())):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []  # fmt: skip


def test_the_example_of_the_api_gives_what_it_shows():
    [(_, example)] = BLOCK.findall((ROOT / "docs/api.md").read_text())
    test = doctest.DocTestParser().get_doctest(example, {}, "api.md", None, 0)
    assert doctest.DocTestRunner().run(test) == (0, 2)


class Reader:
    """Types a page's commands in order, in a home folder of its own."""

    def __init__(self, jetwheel, monkeypatch, index):
        self.jetwheel, self.monkeypatch, self.index = jetwheel, monkeypatch, index

    def commands(self, page):
        """Yield the commands to run. `cat` shows a file that the reader has, so it is written."""
        for line, shown in typed_lines((ROOT / page).read_text()):
            if line.startswith("cat "):
                Path(line.removeprefix("cat ")).write_text(shown)
            elif not NOT_RUN.match(line):
                yield line

    def type(self, line):
        program, *words = (os.path.expanduser(word) for word in shlex.split(line))
        if program == "jetwheel":
            return self.jetwheel(*words)
        if program == "cd":
            self.monkeypatch.chdir(words[0])
            return run("true")
        if program == "ssh":
            return run(*shlex.split(os.environ["RSYNC_RSH"]), f"ssh://{words[0].partition('/')[0]}", *words[1:])  # fmt: skip
        if words[:2] == ["-m", "venv"]:
            return make_environment(words[2])
        programs = {
            "nox": [*NOX, "--noxfile", ROOT / "noxfile.py"],
            "invoke": [*INVOKE, "--search-root", ROOT],
        }
        program = os.path.expanduser(program)
        return run(*programs.get(program, [program]), *words, cwd=Path.cwd())

    def rehearse(self, line):
        """Run a command that would compile for long with --dry, for a board."""
        separator = " --" if line.startswith("nox") else ""
        target = "" if "--target" in line else " --target thor-jp7.0"
        return self.type(f"{line}{separator}{target} --dry").expect(0)

    def make_wheelhouse(self, line):
        """Plan to cross-compile crcmod, and then really run the command with a wheel in its place."""
        self.rehearse(line).expect(0, "pure Python 1, must be built 1.", "in this order: crcmod")
        self.index.wheel("crcmod", files={"crcmod.py": ""}, tag="py3-none-any")
        self.type(line).expect(0, "pip install -r orin-jp6.2-py3")


def make_environment(folder):
    """Make it with the pip that runs these tests, which saves the seconds of installing one."""
    import pip

    result = run(sys.executable, "-m", "venv", "--without-pip", folder)
    (next(Path(folder).glob("lib/*/site-packages")) / "pip").symlink_to(pip.__path__[0])
    script = Path(folder, "bin/pip")
    script.write_text('#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n')
    script.chmod(0o755)
    return result


@pytest.fixture
def reader(jetwheel, monkeypatch, tmp_path, no_gpu):
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")) and name != "UV_PYTHON_DOWNLOADS":
            monkeypatch.delenv(name)
    folder, project = tmp_path / "index", tmp_path / "home/project"
    folder.mkdir()
    project.mkdir(parents=True)
    index = Index(folder, folder.as_uri())
    index.wheel("cupy")
    index.wheel("cupy-cuda12x", files={"cupy.py": ""}, tag="py3-none-any")
    index.sdist("crcmod", "1.0", source("", "crcmod"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("HOME", str(project.parent))
    monkeypatch.delenv("JETWHEEL_HOME")
    monkeypatch.chdir(project)
    return Reader(jetwheel, monkeypatch, index)


@pytest.mark.slow
def test_the_readme(reader):
    ran = []
    for line in reader.commands("README.md"):
        if line.startswith("jetwheel build --requirements"):
            reader.make_wheelhouse(line)
        elif line.startswith("nox -s"):
            reader.rehearse(line).expect(0, "Plan for")
        elif line.startswith("invoke verify"):
            torch_wheel(Path("wheels/py312"), "sm_110")
            reader.type(line).expect(0, ".whl: ok")
        else:
            reader.type(line).expect(0)
        ran.append(line.split()[0])
    assert set(ran) == {"jetwheel", "nox", "invoke"}


@pytest.mark.slow
def test_from_a_project_to_a_wheelhouse_on_the_board(reader, ssh_board, tmp_path, this_python):
    """An sshd on loopback stands for the board, with a home folder of its own."""
    (there := tmp_path / "there").mkdir()
    ssh_board.before_each_command(f"export HOME={there}; cd")
    for line in reader.commands("docs/first-project.md"):
        line = line.replace("me@orin.local", shlex.quote(ssh_board.address))
        if line.startswith("jetwheel doctor"):
            settings = reader.type(line).expect(0, 'target = "orin-jp6.2"').out
            Path("jetwheel.toml").write_text(settings.partition("For jetwheel.toml:\n")[2])
        elif line.startswith("jetwheel verify --requirements"):
            reader.type(line + f" --python {this_python}").expect(1, "must be built 1")
        elif line.startswith("jetwheel build"):
            reader.make_wheelhouse(line)
        else:
            reader.type(line).expect(0)
    assert list(there.glob("venv/lib/*/site-packages/cupy.py"))

    reader.index.wheel("crcmod", "2.0", files={"crcmod.py": ""}, tag="py3-none-any")
    Path("requirements.txt").write_text("cupy\ncrcmod>=2\n")
    reader.type("jetwheel build --requirements requirements.txt").expect(0)
    install = f"jetwheel install --on {shlex.quote(ssh_board.address)} --python ~/venv"
    reader.type(install).expect(0, "1.0 -> 2.0", "3 packages unchanged")


@pytest.mark.slow
def test_from_a_fresh_board_to_import_torch(reader, monkeypatch):
    """This machine stands for a Thor, and a torch that can multiply for the one that is built."""
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "11.0")
    offer(reader.index.folder, "numpy", "2.0", [], {"numpy/__init__.py": NO_TRIALS})
    files = small_torch() | {"torch/lib/a.so": library(fatbin("sm_110"), machine=None)}
    files["torch/__init__.py"] += "\nclass cuda:\n    is_available = lambda: False\n"
    tag = f"cp310-abi3-linux_{os.uname().machine}"

    for line in reader.commands("docs/first-board.md"):
        if line == "jetwheel doctor":
            result = reader.type(line)  # its status depends on what this machine has
            result.expect(result.status, "JetPack")
        elif line.startswith(("jetwheel plan", "jetwheel build")):
            reader.rehearse(line).expect(0, "Plan for")
        elif line.startswith("jetwheel install"):
            pack(Path("wheels"), files, "torch", "2.9.1+cu130.sm110", tag)
            reader.type(line).expect(0, "Passed on the CPU: matmul")
        else:
            reader.type(line).expect(0)
    assert list(Path.home().glob("venv/lib/*/site-packages/torch-2.9.1+cu130.sm110.dist-info"))
