"""Package managers in a sandbox with no network."""

import functools
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import quintet
from quintet.testing import ScriptedModel, finish
from quintet_actors.ports.commands import Rights
from tests.security.kit import needs_sandbox, output_of, shell_in
from tests.security.test_caches import can_overlay
from tests.support import shell as shell_call

pytestmark = needs_sandbox
UV = shutil.which("uv", path=Path(sys.executable).parent)


class Expiring(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Cache-Control", "max-age=0")
        super().end_headers()


@pytest.fixture
def index(tmp_path):
    """The address of a package index on loopback that has `tiny`. What it says is out of date at once."""
    (folder := tmp_path / "index/tiny").mkdir(parents=True)
    with zipfile.ZipFile(folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Expiring, directory=folder.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@can_overlay
@pytest.mark.skipif(not UV, reason="needs uv")
async def test_uv_uses_a_cache_that_is_out_of_date_and_the_model_is_told_what_it_lacks(tmp_path, index):
    install = f"{UV} pip install --no-config --python {sys.executable} --index-url {index} --target"
    env = {"UV_CACHE_DIR": str(tmp_path / "cache"), "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    subprocess.run([*install.split(), tmp_path / "warm", "tiny"], env=env, check=True)
    async with shell_in(tmp_path / "work", env=env) as shell:
        assert "+ tiny==1" in await output_of(shell, f"{install} a tiny")
        assert "network=true" in await output_of(shell, f"{install} b other")
        assert (await shell.run("echo ${UV_OFFLINE-unset}", 60, rights=Rights(network=True))).output == "unset\n"


async def test_a_pipe_does_not_hide_that_the_network_was_lacking(tmp_path):
    async with shell_in(tmp_path / "work") as shell:
        assert "network=true" in await output_of(shell, "bash -c ': < /dev/tcp/127.0.0.1/1' 2>&1 | tail")
        assert await output_of(shell, "echo Connection refused") == "Connection refused\n"


@pytest.mark.parametrize("conversation", [True, False])
async def test_downloads_last_for_a_conversation_and_no_longer(tmp_path, monkeypatch, conversation):
    for name in ("work", "scratch"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scratch"))
    fetch, build = shell_call("touch ~/.cache/uv/tiny", network=True), shell_call("cp ~/.cache/uv/tiny built")
    model, rules = ScriptedModel([fetch, finish(), build, finish()]), quintet.Rules(allow=["network(*)"])
    async with quintet.open_host(store=tmp_path / "store.db") as host:
        session = await host.create_session(tmp_path / "work", model=model, rules=rules, keep_jobs=conversation)
        await session.run("Fetch it")
        await session.run("Build it")
    assert (tmp_path / "work/built").exists() == conversation
    assert not list((tmp_path / "scratch").iterdir())
