import os

import pytest

from quintet.environments.settings import Sandbox
from quintet.util.variables import child_environment, find_program, passable
from quintet_actors.errors import ConfigError
from tests.security.kit import put


def test_what_is_named_like_a_secret_is_not_passed_on():
    kept = ["PATH", "GIT_AUTHOR_NAME", "TOKENIZERS_PARALLELISM", "KEYBOARD", "DJANGO_SETTINGS_MODULE", "TOX_PASSENV"]
    dropped = ["OPENAI_API_KEY", "GH_TOKEN", "PGPASSWORD", "MYSQL_PWD", "npm_config__authToken", "SSH_AUTH_SOCK"]
    dropped += ["AWS_ACCESS_KEY_ID", "GITHUB_PAT", "SENTRY_DSN", "MY_APIKEY", "CLIENT_SECRET"]
    urls = {"OPEN": "postgres://db:5432/app", "LOCKED": "postgres://me:word@db/app"}
    assert list(passable(dict.fromkeys(kept + dropped, "x") | urls)) == [*kept, "OPEN"]


def test_a_child_gets_only_the_allow_list_and_what_it_is_given(monkeypatch):
    monkeypatch.setenv("UNLISTED", "x")
    given = {"GIVEN": "latest", "COPY": "Bearer sk-0123456789", "SHORT": "test", "BASH_ENV": "rc"}
    env = child_environment(given, secrets=["sk-0123456789", "test", ""])
    assert env["PATH"] == os.environ["PATH"]
    assert env.keys() & {"UNLISTED", *given} == {"GIVEN"}


def test_a_program_planted_in_the_workspace_is_not_one_of_quintets_own(tmp_path, monkeypatch):
    put(tmp_path, {"work/bin/git": "", "system/git": ""})
    for name in "work/bin/git", "system/git":
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/work/bin:{tmp_path}/system")
    assert find_program("git", tmp_path / "work") == f"{tmp_path}/system/git"
    assert find_program("git", tmp_path / "other") == f"{tmp_path}/work/bin/git"


@pytest.mark.parametrize("wrong", [{"mode": "on"}, {"network": "no"}, {"readable": "/data"}, {"env": {"A": 1}}])
def test_a_wrong_sandbox_setting_is_named(wrong):
    with pytest.raises(ConfigError, match=next(iter(wrong))):
        Sandbox(**wrong)


def test_passwords_and_tokens_are_known_in_values_too():
    kept = {"REMOTE": "ssh://git@example.org/a", "OPTIONS": "--use-password=no", "INDEX": "https://example.org/@a"}
    dropped = {"A": "postgresql://u@h/db?password=x", "B": "host=h password=x", "C": "https://t0ken@example.org"}
    git = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": "Authorization: x"}
    assert passable(kept | dropped | git) == kept
