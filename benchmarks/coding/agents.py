"""Each agent's own command, on its defaults but for the model's address, with its telemetry off."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from ..trial import CACHE

PEERS = CACHE / "peers/agents"
PROMPT = "Mark the database modules as reviewed."
_NPM = {"pi": "@mariozechner/pi-coding-agent", "Codex": "@openai/codex"}

Command = tuple[list[str], dict[str, str]]  # its words, and its variables


def _quintet(url: str, home: Path) -> Command:
    program = Path(sys.executable).with_name("quintet")
    return [str(program), "run", PROMPT, "--model", "openai:scripted", "--base-url", url], {}


def _pi(url: str, home: Path) -> Command:
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "none", "models": [{"id": "scripted"}]}
    _write(home / ".pi/agent/models.json", json.dumps({"providers": {"local": provider}}))
    words = [str(PEERS / "node_modules/.bin/pi"), "--provider", "local", "--model", "scripted", "-p", PROMPT]
    return words, {"PI_TELEMETRY": "0", "PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1"}


def _mini(url: str, home: Path) -> Command:
    words = [str(PEERS / "venv/bin/mini"), "--model", "openai/scripted", "--task", PROMPT]
    quiet = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_TELEMETRY": "False", "HF_HUB_DISABLE_TELEMETRY": "1"}
    settings = {"OPENAI_API_BASE": url, "MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"}
    return [*words, "--yolo", "--exit-immediately"], quiet | settings


def _codex(url: str, home: Path) -> Command:
    config = f"""
        model = "scripted"
        model_provider = "local"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}
        model_providers.local = {{ name = "local", base_url = "{url}", wire_api = "responses" }}
    """
    _write(home / ".codex/config.toml", config)
    return [str(PEERS / "node_modules/.bin/codex"), "exec", "--sandbox", "workspace-write", PROMPT], {}


AGENTS: dict[str, Callable[[str, Path], Command]] = {
    "Quintet": _quintet,
    "pi": _pi,
    "mini-swe-agent": _mini,
    "Codex": _codex,
}


def install() -> dict[str, str]:
    """Install the peers' latest releases, unless they are there. Returns their versions."""
    python, uv = PEERS / "venv/bin/python", [sys.executable, "-m", "uv", "--quiet"]
    if not (PEERS / "node_modules/.bin/codex").exists():
        subprocess.run(["npm", "install", "--prefix", PEERS, "--no-audit", "--no-fund", *_NPM.values()], check=True)
    if not (PEERS / "venv/bin/mini").exists():
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, PEERS / "venv"], check=True)
        subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", python, "mini-swe-agent"], check=True)
    mini = next(PEERS.glob("venv/lib/*/site-packages/mini_swe_agent-*.dist-info")).stem.partition("-")[2]
    packages = {name: PEERS / "node_modules" / package / "package.json" for name, package in _NPM.items()}
    return {name: json.loads(path.read_text())["version"] for name, path in packages.items()} | {"mini-swe-agent": mini}


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
