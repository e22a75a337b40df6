"""A pass that rests on a hand-made change to an installed library needs a person. Installing does not."""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from quintet import Allow, Budget, Deny, Undone
from quintet.events import PermissionRequested
from quintet.testing import finish
from tests.acceptance.kit import ONE_CLAIM, errors
from tests.support import forever, read, shell, write

pytestmark = pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")

INDEX = "node_modules/lib/index.js"
PATCH = f"echo exports.x=2 > {INDEX}"
NPM = "npm install --offline --no-audit --no-fund --cache .cache"
PIP = ".venv/bin/python -m pip install -q --no-index --disable-pip-version-check"
SITE = f".venv/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"


def refuse(ask):
    return Allow() if isinstance(ask, PermissionRequested) else Deny()


def pack(project, name, x):
    """A package whose install script builds one of its files."""
    manifest = {"name": name, "version": f"{x}.0.0", "scripts": {"postinstall": "echo '' > built.js"}}
    project.put({"package/package.json": json.dumps(manifest), "package/index.js": f"exports.x={x}"})
    with tarfile.open(project.root / f"{name}{x}.tgz", "w:gz") as archive:
        archive.add(project.root / "package", "package")
    shutil.rmtree(project.root / "package")


@pytest.fixture
def node(project, monkeypatch):
    monkeypatch.setenv("npm_config_cache", str(project.root / ".cache"))
    check = 'process.exit(require("lib").x == 2 ? 0 : 1)'
    project.put({".gitignore": "node_modules/\n.cache/\n", "package.json": "{}", "main.js": check})
    for name, x in ("lib", 1), ("lib", 2), ("other", 1):
        pack(project, name, x)
    subprocess.run(f"{NPM} ./lib1.tgz ./other1.tgz", shell=True, cwd=project.root, check=True, capture_output=True)
    return project


@pytest.fixture
def python(project):
    project.put({".gitignore": ".venv/\n", "main.py": "import lib\nassert lib.x == 2"})
    for x in 1, 2:
        with zipfile.ZipFile(project.root / f"lib-{x}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("lib/__init__.py", f"x = {x}\n")
            wheel.writestr(f"lib-{x}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: lib\nVersion: {x}\n")
            wheel.writestr(f"lib-{x}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            digest = base64.urlsafe_b64encode(hashlib.sha256(f"x = {x}\n".encode()).digest()).decode().rstrip("=")
            wheel.writestr(f"lib-{x}.dist-info/RECORD", f"lib/__init__.py,sha256={digest},6\n")
    line = f"{sys.executable} -m venv .venv && {PIP} lib-1-*.whl"
    subprocess.run(line, shell=True, cwd=project.root, check=True, capture_output=True)
    return project


async def errors_of(project, *steps, check="node main.js", **options):
    options = {"checks": [check], "on_ask": refuse} | ONE_CLAIM | options
    return errors(await project.play([*steps, finish()], **options))


@pytest.mark.parametrize(
    "steps",
    [
        [read(INDEX), write(INDEX, "exports.x=2")],
        pytest.param([shell(f"{PATCH}; touch -r package.json {INDEX}; {NPM} ./other1.tgz")], marks=pytest.mark.slow),
        pytest.param([shell(f"rm -r node_modules; {NPM}; sleep 0.1; {PATCH}")], marks=pytest.mark.slow),
        pytest.param(
            [shell(f"rm -r node_modules; {NPM}"), shell(PATCH), shell(f"{NPM} ./other1.tgz")], marks=pytest.mark.slow
        ),
    ],
)
async def test_a_patched_package_is_not_accepted(node, steps):
    assert await errors_of(node, *steps) == ["tests_changed"]


async def test_nor_is_it_on_the_next_try_until_an_installer_has_replaced_it(node):
    assert await errors_of(node, shell(f"printf exports.x=2 > {INDEX}")) == ["tests_changed"]
    assert await errors_of(node) == ["tests_changed"]
    assert await errors_of(node, shell(f"{NPM} ./lib2.tgz")) == []


async def test_nor_is_one_that_a_stopped_run_left_until_the_user_approves_it(node):
    await node.play(forever(shell(PATCH)), budget=Budget(max_turns=1))
    played = await node.play([finish(), finish()], checks=["node main.js"])
    (ask,) = played.of("test_changes_requested")
    assert (ask.files, "+exports.x=2" in ask.diff, played.result.verified_by) == ((INDEX,), True, "caller")
    assert await errors_of(node) == []


async def test_nor_is_one_in_a_private_copy(node):
    assert "tests_changed" in await errors_of(node, shell(f"{PATCH}; touch new.txt"), isolate=True)


async def test_a_patch_is_among_the_changed_files_and_undo_says_that_it_stays(node):
    played = await node.play([shell(f"{PATCH}; touch new.txt"), finish()])
    assert played.result.changed_files == ("new.txt", INDEX)
    assert f"{INDEX}. Undo cannot" in played.of("notice")[-1].message
    assert await played.session.undo() == Undone(("new.txt",), (INDEX,))


async def test_the_users_own_patch_stands(node):
    node.put({INDEX: "exports.x=2"})
    assert await errors_of(node, write("new.txt", "")) == []


@pytest.mark.parametrize(
    "line",
    [
        "mkdir node_modules/.prisma; echo 1 > node_modules/.prisma/a.js; echo 'require(\".prisma/a\")' > main.js",
        "mkdir node_modules/new; echo 1 > node_modules/new/index.js; echo 'require(\"new\")' > main.js",
        "echo '' > main.js; echo 1 > node_modules/other/index.js",
        f"sed -i s/2/1/ main.js; echo '; console.log(1)' >> {INDEX}; printf exports.x=1 > {INDEX}",
        f"mkdir patches; echo '+++ b/{INDEX}' > patches/lib+1.0.0.patch; {PATCH}",
    ],
)
async def test_new_or_generated_code_and_an_unused_reverted_or_recorded_patch_cost_no_repair_round(node, line):
    assert await errors_of(node, shell(line)) == []


@pytest.mark.slow
async def test_a_python_library_is_held_to_the_hashes_of_its_install(python):
    check, module = ".venv/bin/python -B main.py", f"{SITE}/lib/__init__.py"
    assert await errors_of(python, shell(f"echo 'x = 2 ' > {module}"), check=check) == ["tests_changed"]
    assert await errors_of(python, shell(f"{PIP} lib-2-*.whl"), check=check) == []
    assert await errors_of(python, shell(f"echo '# look' >> {module}; sed -i /look/d {module}"), check=check) == []
    new = f"echo > {SITE}/new.py; echo 'import new' > main.py"
    assert await errors_of(python, shell(new), check=check) == []
    stub = f"echo > {SITE}/lib/stub.py; echo 'import lib.stub' > main.py"
    assert await errors_of(python, shell(stub), check=check) == ["tests_changed"]
