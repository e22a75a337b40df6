"""Package caches, tool settings, and what the model and the user are told of the sandbox."""

import functools
import hashlib
import json
import os
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import quintet
from quintet import Rules, Sandbox
from quintet.environments.bubblewrap import launcher, probe
from quintet.environments.bubblewrap.caches import Overlays
from quintet.environments.bubblewrap.credentials import without_credentials
from quintet.testing import ScriptedModel, finish
from quintet_actors.ports.commands import Rights
from quintet_actors.state.checks import Check
from tests.security.kit import environment_in, git, needs_sandbox, output_of, put, repository, shell_in
from tests.support import play, shell

ONLINE = Rights(network=True)
can_overlay = pytest.mark.skipif(
    not shutil.which("bwrap") or b"--overlay" not in subprocess.run(["bwrap", "--help"], capture_output=True).stdout,
    reason="needs bubblewrap 0.10",
)


@pytest.fixture
def root(tmp_path):
    return put(tmp_path / "work", {"a": ""})


@pytest.mark.parametrize(
    "settings",
    [
        "registry=https://KEPT.example.org/\n//KEPT.example.org/:_authToken=HELD\n_auth = HELD\n//a/:_password=HELD\n",
        "[global]\r\nindex-url = https://me:HELD@KEPT.example.org/simple\r\nextra-index-url = https://HELD@a/\r\n",
        '[registries.a]\nindex = "sparse+https://KEPT/"\ntoken = "Bearer HELD"\nb = { index = "KEPT", token = "HELD" }',
        'global-credential-providers = [\n  "HELD",\n]\nKEPT = 1',
        'token = """\nHELD\n"""\nKEPT = 1',
        "<settings><servers><server><id>a</id><password>\nHELD</password></server></servers><url>KEPT</url></settings>",
        "<properties><gpg.passphrase>HELD</gpg.passphrase><api.key>HELD</api.key><a>KEPT</a></properties>",
        "org.gradle.jvmargs=-Xmx2g -Dhttp.proxyPassword=HELD -DKEPT\nsigning.key=HELD\\\nHELD\nossrhPassword: HELD",
        "repositories { maven { url 'KEPT'; credentials { password 'HELD' } } }",
        "GOPROXY=https://me:HELD@KEPT,direct\nA=https://a/?access_token=HELD",
        'npmRegistryServer: "KEPT"\nnpmAuthToken: HELD',
        '[url "https://HELD@KEPT/"]\ninsteadOf = a\n[http]\n\textraheader = A: b HELD\n[a] token = HELD',
    ],
)
def test_settings_lose_their_credentials_and_keep_the_rest(settings):
    clean = without_credentials(settings.encode())
    assert (b"KEPT" in clean, b"HELD" in clean) == (True, False)


@needs_sandbox
async def test_settings_and_the_packages_that_they_name_are_shown(root, empty_home):
    pip = "[global]\nfind-links = ~/wheels\nindex-url = https://me:HELD@example.org/simple\n"
    put(empty_home, {".config/pip/pip.conf": pip, "wheels/a.whl": "WHEEL", ".npmrc": "fund=false\n_auth=HELD\n"})
    async with shell_in(root) as commands:
        seen = await output_of(commands, "cd; cat .config/pip/pip.conf .npmrc wheels/*")
    assert seen == pip.replace("me:HELD@", "") + "fund=false\nWHEEL"


@needs_sandbox
@can_overlay
async def test_a_warm_cache_takes_writes_that_reach_neither_the_user_nor_a_check(root, empty_home):
    cache = put(empty_home / ".cache/uv", {"index": "warm\n", "code": "warm\n"})
    look = Check(["sh", "-c", "cat ~/.cache/uv/*"])
    async with environment_in(root) as environment:
        commands = environment.commands
        await commands.run("echo edited | tee ~/.cache/uv/code ~/.cache/uv/index", 60)
        assert await output_of(commands, "cat ~/.cache/uv/code") == "edited\n"
        assert (await commands.verify(look)).output == "warm\nwarm\n"
        await commands.run("echo fetched > ~/.cache/uv/index", 60, rights=ONLINE)
        assert await output_of(commands, "cat ~/.cache/uv/index") == "fetched\n"
        async with environment.view(await environment.files.snapshot(None), network=False) as view:
            assert (await view.commands.verify(look)).output == "warm\nfetched\n"
    assert [path.read_text() for path in cache.iterdir()] == ["warm\n", "warm\n"]


@needs_sandbox
@pytest.mark.parametrize("overlays", [Overlays.NONE, pytest.param(Overlays.PASSING, marks=can_overlay)])
async def test_what_is_fetched_lasts_for_the_run_where_layers_cannot(root, tmp_path, monkeypatch, overlays):
    async def found(*_):
        return overlays

    monkeypatch.setattr(launcher, "cache_overlays", found)
    env = {"CARGO_HOME": str(put(tmp_path / "cargo", {"registry/old": "", "credentials.toml": "HELD"}))}
    async with shell_in(root, env=env) as commands:
        assert (
            await output_of(commands, "cd $CARGO_HOME; touch lock; ls . registry")
            == ".:\nlock\nregistry\n\nregistry:\nold\n"
        )
        await commands.run("touch $CARGO_HOME/registry/new", 60, rights=ONLINE)
        assert "new" in (await commands.verify(Check(["sh", "-c", "ls $CARGO_HOME/registry"]))).output
    assert os.listdir(tmp_path / "cargo/registry") == ["old"]


@pytest.fixture
def crates(tmp_path):
    """The address of a Cargo registry on loopback that has the crate `tiny`."""
    folder = tmp_path / "registry"
    put(tmp_path / "tiny-1.0.0", {"Cargo.toml": '[package]\nname = "tiny"\nversion = "1.0.0"', "src/lib.rs": ""})
    archive = Path(shutil.make_archive(folder / "tiny", "gztar", tmp_path, "tiny-1.0.0"))
    row = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}}
    row["cksum"] = hashlib.sha256(archive.read_bytes()).hexdigest()
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        put(folder, {"ti/ny/tiny": json.dumps(row), "config.json": json.dumps({"dl": url + "/{crate}.tar.gz"})})
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield url
        server.shutdown()


@needs_sandbox
@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
async def test_a_crate_that_one_command_fetched_serves_the_checks_offline(root, tmp_path, crates):
    config = f'[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+{crates}/"'
    env = {"CARGO_HOME": str(put(tmp_path / "cargo", {"config.toml": config})), "CARGO_NET_RETRY": "0"}
    put(root, {"Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n[dependencies]\ntiny = "1"', "src/lib.rs": ""})
    async with shell_in(root, env=env) as commands:
        assert "network=true" in await output_of(commands, "cargo fetch")
        await commands.run("cargo fetch", 60, rights=ONLINE)
        assert (await commands.verify(Check("cargo check"))).status == 0
    assert os.listdir(tmp_path / "cargo") == ["config.toml"]


@needs_sandbox
@pytest.mark.parametrize(
    ("call", "allow", "kinds"),
    [
        (shell("npm install a", network=True), [], ["network"]),
        (shell("npm install a", network=True), ["shell(npm *)", "tool(shell)"], ["network"]),
        (shell("cd . && true install a 2>&1 | tail -3", network=True), ["network(true install *)"], []),
        (shell("true install a && curl a", network=True), ["network(true install *)"], ["network"]),
        (shell("true install a > /dev/tcp/127.0.0.1/1", network=True), ["network(true install *)"], ["network"]),
        (shell("$A; true", network=True), ["network(*)"], []),
        (shell("git status; git branch -av; git stash list; git tag -l 'v*'; git log"), [], []),
        (shell("git -C . switch -c a"), [], ["git"]),
        (shell("sh -c 'git branch a'"), ["tool(shell)"], ["git"]),
        (shell("git stash"), ["tool(git)"], []),
        (shell("make release", git="write"), [], ["git"]),
        (shell("git push"), ["tool(git)"], ["push"]),
        (shell("git branch -D a", git="drop"), ["tool(git)"], ["drop"]),
        (shell("git branch -D a", git="drop"), ["shell(git branch *)"], []),
    ],
)
async def test_an_ask_names_the_right_that_it_is_for(host, root, call, allow, kinds):
    asks = []

    async def refuse(ask):
        asks.append(ask)
        return quintet.Deny()

    await play(host, [call, finish()], workspace=root, rules=Rules(allow=allow), on_ask=refuse)
    assert [(ask.kind, ask.needs_person) for ask in asks] == [(kind, kind != "git") for kind in kinds]


@needs_sandbox
async def test_the_model_is_told_where_it_is_once_and_again_when_that_changes(host, root):
    model = ScriptedModel([finish()] * 3)
    session = await host.create_session(root, model=model)
    await session.run("One.")
    await session.run("Two.")
    await (await host.open_session(session.id, model=model, sandbox=Sandbox(network=True))).run("Three.")
    first, second = [each.text for each in model.prompts[-1].messages if "Where your commands" in each.text]
    assert ("network=true" in first, "has changed" in second, "The network is open" in second) == (True, True, True)


@pytest.mark.parametrize("setting", ['["APP_TOKEN", "UNSET"]', "{ APP_TOKEN = true }"])
async def test_a_withheld_variable_is_named_and_can_be_passed_by_name(host, root, monkeypatch, setting):
    monkeypatch.setenv("APP_TOKEN", "made-up")
    monkeypatch.setenv("PARTITION_KEY", "day")
    script = [shell("printenv PARTITION_KEY APP_TOKEN"), finish()]
    options = {"workspace": root, "env": quintet.passable(os.environ)}
    without = (await play(host, script, **options)).outputs[0]
    assert (without.startswith("day\n[Withheld"), 'env = ["APP_TOKEN"]' in without) == (True, True)
    config = quintet.load_config(put(root.parent, {"config.toml": f"[sandbox]\nenv = {setting}"}) / "config.toml")
    assert (await play(host, script, sandbox=config.sandbox, **options)).outputs[0] == "day\nmade-up"


async def test_a_variable_that_an_embedded_host_does_not_pass_is_named_only_if_it_is_missed(host, root, monkeypatch):
    monkeypatch.setenv("APP_MODE", "x")
    monkeypatch.setenv("OTHER_TOKEN", "x")
    played = await play(host, [shell("false"), shell("set -u; echo $APP_MODE"), finish()], workspace=root)
    assert ["Withheld" in output for output in played.outputs[:2]] == [False, True]
    assert "OTHER_TOKEN" not in "".join(played.outputs)


async def test_a_bubblewrap_that_cannot_run_is_explained(host, root, tmp_path, monkeypatch):
    put(tmp_path, {"bin/bwrap": "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'; exit 1"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.defpath}")
    monkeypatch.setattr(probe, "SYSCTL", put(tmp_path, {"kernel/apparmor_restrict_unprivileged_userns": "1\n"}))
    played = await play(host, [finish()], workspace=root)
    (notice,) = [event.payload.message for event in played.events if event.type == "notice"]
    assert ("uid map" in notice, "apparmor_parser" in notice) == (True, True)


@needs_sandbox
@pytest.mark.parametrize("kept", ["ignored", "untracked", "committed"])
async def test_an_idle_neighbour_in_the_same_checkout_is_hidden(host, tmp_path, kept):
    top = repository(tmp_path / "service", {".gitignore": "ws/" if kept == "ignored" else ""})
    put(top, {"ws/mine/a": "", "ws/theirs/notes": "HELD\n"})
    if kept == "committed":
        git(top, "add", "-A")
        git(top, "commit", "-qm", "both")
    await host.create_session(top / "ws/theirs", model=ScriptedModel([]))
    played = await play(host, [shell("cat ../theirs/notes; git log -p; echo END"), finish()], workspace=top / "ws/mine")
    assert ("HELD" in played.outputs[0], "END" in played.outputs[0]) == (False, True)
