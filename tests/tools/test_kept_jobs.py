"""Background jobs in a conversation."""

import re
import socket
import sys
import urllib.request
from functools import partial

import pytest
import trio

from quintet import Sandbox
from quintet.testing import ScriptedModel, finish, say
from tests.security.kit import Sleeper, both_modes, git, needs_proc, needs_sandbox, until
from tests.support import allow, fix, shell

pytestmark = needs_proc


async def conversation(project, mode, script):
    model = ScriptedModel(script)
    return await project.host.create_session(project.root, model=model, sandbox=Sandbox(mode), keep_jobs=True)


async def job(session, action="output"):
    return (await session.call_tool("job", {"id": 1, "action": action}, on_ask=allow)).output


async def reported(session, pattern):
    with trio.fail_after(30):
        while not (found := re.search(pattern, await job(session))):
            await trio.sleep(0.1)
    return found


async def get(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return await trio.to_thread.run_sync(lambda: opener.open(url, timeout=30).read())


def serve(port):
    return shell(f"{sys.executable} -m http.server {port} --bind 127.0.0.1", background=True)


@both_modes
async def test_the_user_and_later_runs_reach_a_server_until_it_is_killed(project, mode):
    project.put({"page": "x" * 1_000_000})
    session = await conversation(project, mode, [serve(0), say("It is up.")])
    await session.run("Serve.", on_ask=allow)
    url = (await reported(session, r"http://localhost:\d+"))[0]
    assert len(await get(f"{url}/page")) == 1_000_000
    reach = {"command": f"echo > /dev/tcp/127.0.0.1/{url.rpartition(':')[2]}"}
    assert not (await session.call_tool("shell", reach, on_ask=allow)).error
    await job(session, "kill")
    with pytest.raises(OSError, match="refused"):
        await get(url)


@needs_sandbox
async def test_a_port_of_the_users_is_left_alone_and_checks_reach_no_job(project):
    with socket.create_server(("127.0.0.1", 0)) as users:
        port = users.getsockname()[1]
        session = await conversation(project, "required", [serve(port), say("It is up."), fix(), *[finish()] * 9])
        await session.run("Serve.")
        assert b"calc.py" in await get((await reported(session, rf"(http://\S+) \(its port {port}\)"))[1])
        result = await session.run("Fix.", checks=[["bash", "-c", f"echo > /dev/tcp/127.0.0.1/{port}"]])
    assert result.reason == "acceptance_failed"


@both_modes
async def test_a_job_is_paused_while_checks_run_and_goes_on_afterwards(project, mode):
    helper = "while :; do [ -f asked ] && touch answered; sleep 0.01; done"
    session = await conversation(project, mode, [shell(helper, background=True), *[finish()] * 9])
    check = ["bash", "-c", "touch asked; sleep 0.2; test -f answered"]
    assert (await session.run("Go.", checks=[check], on_ask=allow)).reason == "acceptance_failed"
    await trio.to_thread.run_sync(until, (project.root / "answered").exists)


@needs_sandbox
@pytest.mark.parametrize("name", [".git", ".env"])
async def test_a_job_ends_when_the_user_adds_what_its_sandbox_cannot_guard(project, name):
    sleeper, root = Sleeper(), project.root.parent / "fresh"
    root.mkdir()
    model = ScriptedModel([shell(str(sleeper), background=True), say("It is up.")])
    session = await project.host.create_session(root, model=model, keep_jobs=True)
    await session.run("Serve.")
    await trio.to_thread.run_sync(until, sleeper.count)
    await trio.to_thread.run_sync(partial(git, root, "init") if name == ".git" else (root / name).touch)
    await reported(session, rf"Stopped, since {name}")
    assert (sleeper.count(), (root / name).exists()) == (0, True)
