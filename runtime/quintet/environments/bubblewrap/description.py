"""What the model is told of the sandbox, so that it need not learn each bound by failing."""

from ...permissions.rules import Rules
from ..settings import Sandbox


def describe(settings: Sandbox, rules: Rules) -> list[str]:
    granted = [
        f"Also {how}: {', '.join(paths)}."
        for how, paths in (("readable", settings.readable), ("writable", settings.writable))
        if paths
    ]
    network = (
        "There is no network. To add a dependency, set network=true on one shell call that also downloads it "
        "(`cargo add` needs `cargo fetch`), which asks the user."
    )
    if allowed := [rule for rule in rules.allow if rule.startswith("network(")]:
        network += f" Granted already: {', '.join(allowed)}."
    return [
        " ".join(
            [
                "In a sandbox. The workspace and /tmp are writable. The user's toolchains and package caches work "
                "offline. Their other files, and secrets files such as .env, are hidden.",
                *granted,
            ]
        ),
        "The network is open." if settings.network else network,
        "Git reads freely. A line that changes it (add, commit, switch, stash, merge) asks first, and runs the user's "
        "hooks. Its config cannot be changed. Only the user can allow a push, or dropping their branches or stashes.",
    ]
