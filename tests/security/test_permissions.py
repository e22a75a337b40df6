import cattrs
import pytest

from quintet.permissions.guard import CommitAccess, Permissions
from quintet.permissions.rules import Rules
from quintet_actors.errors import ConfigError
from quintet_actors.ports.tool import Access, Effect
from tests.security.kit import put

TOOLS = {"read": "read_file", "write": "write_file", "shell": "shell", "web": "web_fetch", "mcp": "docs_search"}


@pytest.fixture
def root(tmp_path):
    root = put(tmp_path / "work", dict.fromkeys([".env", "a.py", "src/b.py", "private/c.txt", "../outside"], ""))
    for name, target in {"innocent": ".env", "door": "..", "alias": "private", "src/up": "../a.py"}.items():
        (root / name).symlink_to(target)
    return root


async def ruling(root, call, *, sandboxed=False, safe=False, grants=(), effect=Effect.FILES, **rules):
    kind, target = call.split(" ", 1)
    guard = Permissions(Rules(**rules), root, sandboxed, safe)
    access = CommitAccess("tool", target) if kind == "commit" else Access(kind, target)
    return await guard.judge(TOOLS.get(kind, target), access, effect, grants)


async def verdict(root, call, **options):
    return (await ruling(root, call, **options)).verdict


@pytest.mark.parametrize(
    ("call", "bare", "sandboxed", "safe"),
    [
        ("read a.py", "allow", "allow", "allow"),
        ("read .env.example", "allow", "allow", "allow"),
        ("read .env", "ask", "ask", "ask"),
        ("read innocent", "ask", "ask", "ask"),
        ("read keys/ID_RSA", "ask", "ask", "ask"),
        ("read ../outside", "deny", "deny", "deny"),
        ("read door/outside", "deny", "deny", "deny"),
        ("write src/new.py", "allow", "allow", "ask"),
        ("write .env", "ask", "ask", "ask"),
        ("write .git/config", "deny", "deny", "deny"),
        ("write src/../Quintet.toml", "deny", "deny", "deny"),
        ("write src/quintet.toml", "deny", "deny", "deny"),
        ("write .g\u200cit/config", "deny", "deny", "deny"),
        ("shell echo x > src/quintet.toml", "deny", "deny", "deny"),
        ("shell pytest -q", "ask", "allow", "ask"),
        ("shell echo $(date)", "ask", "allow", "ask"),
        ("shell echo x > /tmp/note", "ask", "allow", "ask"),
        ("shell echo x > .git/config", "deny", "deny", "deny"),
        ("web example.org", "ask", "ask", "ask"),
        ("mcp docs.search", "ask", "ask", "ask"),
        ("commit git", "ask", "ask", "ask"),
        ("tool job", "allow", "allow", "allow"),
        ("tool checkpoint", "allow", "allow", "ask"),
    ],
)
async def test_the_defaults(root, call, bare, sandboxed, safe):
    settings = {}, {"sandboxed": True}, {"sandboxed": True, "safe": True}
    assert [await verdict(root, call, **each) for each in settings] == [bare, sandboxed, safe]


@pytest.mark.parametrize(
    ("call", "rule", "policy"),
    [
        ("read a.py", "read(*.py)", "retry"),
        ("write src/b.py", "write(src/**)", "retry"),
        ("shell git log -3", "shell(git log *)", "retry"),
        ("web example.org", "web(example.org)", "degrade"),
        ("mcp docs.search", "mcp(docs.search)", "degrade"),
        ("tool lookup", "tool(lookup)", "retry"),
        ("shell ls", "tool(shell)", "retry"),
        ("web example.org", "tool(web_fetch)", "degrade"),
    ],
)
@pytest.mark.parametrize("override", [None, "retry", "degrade", "stop"])
async def test_the_denial_matrix(root, call, rule, policy, override):
    """The strictest rule wins, a grant lifts only an ask, and a denial has its kind's policy unless overridden."""
    rules = {"allow": [rule], "on_deny": override}
    assert await verdict(root, call, safe=True, **rules) == "allow"
    asked = await ruling(root, call, ask=[rule], **rules)
    assert (asked.verdict, asked.on_deny) == ("ask", override or policy)
    assert await verdict(root, call, ask=[rule], grants=asked.grants, **rules) == "allow"
    denied = await ruling(root, call, ask=[rule], deny=[rule], grants=asked.grants, **rules)
    assert (denied.verdict, denied.on_deny) == ("deny", override or policy)
    assert rule in denied.reason


async def test_a_line_of_too_many_commands_is_refused(root):
    assert [await verdict(root, "shell " + "a;" * count, sandboxed=True) for count in (2000, 2001)] == ["allow", "deny"]


async def test_a_grant_covers_nothing_else(root):
    grants = (await ruling(root, "shell ls *")).grants
    assert await verdict(root, "shell ls *", grants=grants) == "allow"
    assert await verdict(root, "shell ls src", grants=grants) == "ask"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        *[
            (line, "allow")
            for line in ("echo", "echo a | cat -n && echo $HOME", "cd src && echo a > b.txt 2>/dev/null")
        ],
        *[(line, "allow") for line in ("echo 'a; touch b'", "cat a.py", "(echo a) # ; touch b", "npm  'test'")],
        *[(f"echo a{glue}touch b", "ask") for glue in (";", " && ", " || ", "|", " & ", "\n", " |& ", " #\n")],
        *[(line, "ask") for line in ("echo $(touch b)", 'echo "`touch b`"', "echo <(touch b)", "echo ${x:-`touch b`}")],
        *[(line, "ask") for line in ("cat <<E\n`touch b`\nE", "echo() { touch b; }", "PATH=. echo", "PATH=.; echo")],
        *[
            (line, "ask")
            for line in ("./echo", "echoes", "npm test -- x", "cd .. && echo", "cd door && echo", "cd; echo")
        ],
        *[
            (line, "ask")
            for line in ("echo > ../b", "echo > door/b", "echo >& ~/b", "echo > $F", "echo > /dev/tcp/a/1")
        ],
        *[(line, "ask") for line in ("cat .env", "cat < innocent", "cd src && cat ../.env", "test -v 'a[$(touch b)]'")],
    ],
)
async def test_an_allowed_command_carries_no_other(root, line, expected):
    allow = ["shell(echo *)", "shell(cat *)", "shell(npm test)", "shell(test *)"]
    assert await verdict(root, f"shell {line}", allow=allow) == expected


@pytest.mark.parametrize(
    "line",
    [
        *(
            "rm a",
            "cd . && rm a",
            "/bin/rm a",
            "\\rm a",
            "r''m a",
            "X=1 rm a",
            "(rm a)",
            "{ rm a; }",
            "! rm a",
            ">b rm a",
        ),
        *("if true; then rm a; fi", "for f in *; do rm $f; done", "for f do rm a; done", "time -p rm a", "{f}>b rm a"),
        *("env -u X Y=1 rm a", "sudo -u me nice -n 5 rm a", "timeout 5s rm a", "ls | xargs -0 rm", "uv run rm a"),
        *("find . -exec rm {} +", "bash -lc 'ls; rm a'", "eval rm a", "echo rm a | sh", "trap 'rm a' EXIT", "r\\\nm a"),
        *("$X a", "{rm,a}", "/bin/r? a", "$'rm' a", "echo $(rm a)", "case a in a) rm a;; esac", "echo `rm a`"),
        *(
            "cat <<E\n$(rm a)\nE",
            "bash <<'E'\nrm a\nE",
            "cat <<E | sh -s x\nr${x}m a\nE",
            "sh <<<'rm a'",
            "echo `rm a`",
        ),
        *('f() { git "$@"; }; f push', "$(echo rm) a", ". <(echo r''m a)", "bash <(cat f)", "echo ${x:-$(rm a)}"),
        *("x='a[$(rm a)]'; echo $((x))", "echo ${x@P}", "echo ${!x}", "sh -c '[[ a || rm a ]]'", "sh -c '((rm a))'"),
        *("python - <<E\nrun(['git',\n 'push'])\nE", "cat > s <<E\ng\\it push\nE\nsh s", "xargs env <<<'rm a'"),
        *("echo $(cat <<E\nE\ngit; push)", 'echo "$(time -p case x in x) rm a; esac)"', "$(" * 40 + ")" * 40),
        *("xargs -I{} git {} <<E\npush\nE", "find . $(echo -exec) rm a \\;", "make -f - <<E\na:\n\t@rm a\nE"),
        *("eval '-; rm a'", "time \\\n-p rm a", "X=$Y rm a", "~/bin/rm a", "env ~/bin/git push"),
        *("git push", "git -C . push origin", "git --no-pager push", "git $X", "echo push | xargs git"),
    ],
)
async def test_a_denied_command_is_found_where_it_hides(root, line):
    assert await verdict(root, f"shell {line}", sandboxed=True, deny=["shell(rm *)", "shell(git push *)"]) == "deny"


@pytest.mark.parametrize(
    "line",
    [
        *("echo rm a", "rmdir a", "git log push", "git log push", "git diff *.py", "timeout 5 grep rm *.py"),
        *(
            'for f in *.py; do wc -l "$f"; done',
            "bash -c 'ls'",
            "bash build.sh",
            "grep -E 'a$|b' a.py",
            'grep "a$" a.py',
        ),
    ],
)
async def test_a_deny_rule_leaves_other_commands_alone(root, line):
    assert await verdict(root, f"shell {line}", sandboxed=True, deny=["shell(rm *)", "shell(git push *)"]) == "allow"


@pytest.mark.parametrize(
    ("call", "rules", "expected"),
    [
        ("read alias/c.txt", {"deny": ["read(private/**)"]}, "deny"),
        ("read PRIVATE/c.txt", {"deny": ["read(./private)"]}, "deny"),
        ("write app/[id]/a.ts", {"deny": ["write(app/[id]/*.{js,ts})"]}, "deny"),
        ("shell echo hi\n\\rm a", {"allow": ["shell(echo *)"]}, "ask"),
        ("read src/b.py", {"deny": ["read(private/**)"]}, "allow"),
        ("write private/c.txt", {"deny": ["read(private/)"]}, "deny"),
        ("shell cat alias/c.txt", {"deny": ["read(private/**)"], "allow": ["shell(*)"]}, "deny"),
        ("shell cd src && ls > b.py", {"deny": ["write(src/**)"], "sandboxed": True}, "deny"),
        ("shell cat > src/b.py <<E\nx\nE", {"deny": ["write(src/**)"], "sandboxed": True}, "deny"),
        ("shell cat > a.py <<E\nx > src/b.py\nE", {"deny": ["write(src/**)"], "sandboxed": True}, "allow"),
        ("write src/up", {"allow": ["write(src/**)"], "safe": True}, "ask"),
        ("write .git/config", {"allow": ["write(**)"]}, "deny"),
        ("read innocent", {"allow": ["read(.env)"]}, "allow"),
        ("read .env", {"allow": ["tool(read_file)"]}, "ask"),
        ("shell $X a", {"allow": ["shell(*)", "tool(shell)"]}, "ask"),
        ("shell echo $(date)", {"allow": ["shell(echo *)"]}, "ask"),
        ("shell P=$!; X=$(date) ls", {"allow": ["shell(*)"], "deny": ["shell(rm *)"]}, "allow"),
        ("shell ~/go/bin/x; git -C ~/a log", {"allow": ["shell(*)"], "deny": ["shell(git push *)"]}, "allow"),
        ("shell ~/x", {"allow": ["shell(*)"], "deny": ["shell(~/x)"]}, "deny"),
        ("shell X=$Y ls", {"allow": ["shell(*)"], "deny": ["shell(X=1 ls)"]}, "deny"),
        ("shell echo $(date)", {"allow": ["shell(echo *)", "shell(date)"]}, "allow"),
        ("shell echo $(($(cat a.py)))", {"allow": ["shell(*)"]}, "ask"),
        ("shell sh s <<E\nsrc/x\nE", {"allow": ["shell(*)"], "deny": ["write(src/**)"]}, "ask"),
        ("shell cat $(ls -a)", {"allow": ["shell(*)"], "deny": ["read(a.py)"]}, "ask"),
        ("shell cat > src/x <<E\nE", {"allow": ["shell(*)"], "deny": ["write(src/**)"]}, "deny"),
        ("shell f() { echo > x; }; cd src; f", {"allow": ["shell(*)"], "deny": ["write(src/**)"]}, "deny"),
        ("shell cat > x.md <<'E'\nRun `git push`\nE", {"allow": ["shell(*)"], "deny": ["shell(git push *)"]}, "allow"),
        ("shell bash <<'E'\nls\nE", {"allow": ["shell(*)"], "deny": ["shell(git push *)"]}, "allow"),
        ("read a\0\ud800", {}, "allow"),
        ("web EXAMPLE.org.:8443", {"deny": ["web(example.org)"]}, "deny"),
        ("web xn--bcher-kva.example", {"deny": ["web(bücher.example)"]}, "deny"),
        ("web docs.example.org", {"allow": ["web(*.example.org)"]}, "allow"),
        ("web example.org.example.net", {"allow": ["web(example.org)"]}, "ask"),
        ("web localhost:81", {"allow": ["web(localhost:80)"]}, "ask"),
        ("web [::1]:80", {"allow": ["web([::1])"]}, "allow"),
        ("mcp docs.search", {"allow": ["mcp(docs)"]}, "allow"),
        ("mcp docs2.search", {"allow": ["mcp(docs)"]}, "ask"),
        ("commit git", {"allow": ["tool(git)"]}, "allow"),
        ("commit git", {"deny": ["shell(git commit *)"]}, "deny"),
        ("tool git", {"deny": ["shell(git commit *)"], "effect": Effect.OUTSIDE}, "allow"),
        ("commit git", {"deny": ["shell(git commit --amend *)"]}, "ask"),
        ("tool finish", {"deny": ["tool(*)"], "effect": Effect.NOTE}, "allow"),
    ],
)
async def test_what_a_rule_matches(root, call, rules, expected):
    assert await verdict(root, call, **rules) == expected


async def test_a_rule_may_name_a_whole_path(root):
    rules = {"deny": [f"read({root}/private/**)"]}
    assert [await verdict(root, f"read {path}", **rules) for path in ("private/c.txt", "a.py")] == ["deny", "allow"]


def test_searches_skip_secrets_and_what_rules_guard(root):
    guard = Permissions(Rules(allow=["read(dev.env)"], ask=["read(*.csv)"], deny=["read(private)"]), root, True, False)
    shown = ["a.py", "dev.env", ".env.sample", "id_rsa.pub", "certifi/cacert.pem", ".env/lib/site.py", "id_rsa_util.py"]
    withheld = [".env", "a/.env.local", "prod.env", "tls/privkey.pem", ".ssh/config", "data/a.csv", "private/c.txt"]
    assert list(filter(guard.readable, shown + withheld)) == shown


@pytest.mark.parametrize(
    ("rule", "expected"), [("web(localhost)", True), ("web(*)", False), ("tool(web_fetch)", False)]
)
def test_only_a_rule_that_names_a_host_allows_it_explicitly(rule, expected):
    guard = Permissions(Rules(allow=[rule]), None, False, False)
    assert guard.explicitly_allows(Access("web", "localhost:8000")) is expected


@pytest.mark.parametrize(
    "rule",
    [
        *("rm *", "shell", "shell()", "bash(rm *)", "shell(a && b)", "shell(echo 'a)", "shell(a > b)", "read(!a)"),
        *("write(../a)", "web(https://example.org)", "tool(a, b)", "read(a), read(b)", 3),
    ],
)
def test_a_malformed_rule_is_refused_in_one_line(rule):
    with pytest.raises(ConfigError) as caught:
        Rules(deny=[rule])
    assert str(rule) in str(caught.value)
    assert "\n" not in str(caught.value)


def test_rules_merge_and_survive_storage():
    rules = Rules(allow=[" Shell( ls * ) "], on_deny="stop") + Rules(allow=["shell(ls *)"], deny=["web(*)"])
    assert rules == Rules(allow=("shell(ls *)",), deny=("web(*)",), on_deny="stop")
    assert cattrs.structure(cattrs.unstructure(rules), Rules) == rules
