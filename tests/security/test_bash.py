import os
import random
import shutil

import pytest

from quintet.permissions.bash import MAX_LINE, plain_command, read
from quintet.permissions.grammar import TOO_DEEP
from quintet.permissions.wrappers import read_nested
from quintet_actors.state.checks import Command
from tests.security.shell_lines import is_one_of, random_line, run_by_bash

PYTEST = Command(argv=("pytest", "-q"))


@pytest.mark.parametrize(
    "line",
    [
        "pytest -q",
        "  pytest\t -q \n",
        "'pytest' \"-q\"",
        "py\\test -q;",
        "pytest -q 2>&1",
        "pytest \\\n  -q  # run them",
        "cd /repo && pytest -q",
        "cd . &&\n pytest -q",
        "cd 'a b' && cd .. && pytest -q",
    ],
)
def test_spelling_makes_no_other_command(line):
    assert plain_command(line, "/repo") == PYTEST


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("cd /repo/sub/ && pytest", Command(argv=("pytest",), cwd="sub")),
        ("Y=2 X='a b' pytest Z=3", Command(argv=("pytest", "Z=3"), env=(("X", "a b"), ("Y", "2")))),
        ("'X=1' pytest", Command(argv=("X=1", "pytest"))),
        ("echo pytest '$x *' \"a\\\"b\\c\" ''", Command(argv=("echo", "pytest", "$x *", 'a"b\\c', ""))),
        ("[ -f HEAD~1 ]", Command(argv=("[", "-f", "HEAD~1", "]"))),
    ],
)
def test_a_command_keeps_its_folder_variables_and_words(line, command):
    assert plain_command(line, "/repo") == command


@pytest.mark.parametrize(
    "line",
    [
        *("pytest || true", "pytest | tail", "pytest; true", "pytest\ntrue", "pytest &", "true && pytest", "! pytest"),
        *("(pytest)", "pytest >out", "pytest 2>/dev/null", "pytest <in", "pytest $X", 'pytest "$X"', "pytest *.py"),
        *(
            "pytest {a,b}",
            "pytest ~/t",
            "pytest $(true)",
            "pytest `true`",
            "pytest <<E\nE",
            "pytest 'open",
            "X+=1 pytest",
        ),
        *("cd .. && pytest", "cd /repository && pytest", "cd sub; pytest", "cd - && pytest", "cd sub || pytest"),
        *("", "X=1", "# pytest", "pytest &&", "pytest\0"),
    ],
)
def test_anything_more_is_not_a_plain_command(line):
    assert plain_command(line, "/repo") is None


def test_a_line_past_the_limit_is_not_understood():
    assert read("a " * (MAX_LINE // 2)).understood
    assert not read("a " * (MAX_LINE // 2) + "b").understood


@pytest.mark.parametrize(
    ("line", "programs"),
    [
        ("cat > a <<'EOF'\n$(no) `no`\nEOF\nls", "cat ls"),
        ("cat <<EOF | wc\n$(id) \\$(no) `date`\nEOF", "cat id date wc"),
        ("cat <<-A <<B\n\tno\n\tA\nno\\\nB\nB\nls", "cat ls"),
        ("git commit -m \"$(cat <<'EOF'\nIt's (half\nEOF\n)\"", "cat git"),
        ('x=$(a "$(b)" `c`) d "${y:-$(e)}" $((1 + $(f))) <(g) > >(h)', "b c a e f g h d"),
        ("f() { a; }; function g { b; }; f", "a b f"),
        ("case $(a) in x|$(b)) c;; (*) d;& esac; e", "a b c d e"),
        ("if [[ $x =~ ^(a|b)$ && -f $(c) ]] then d; fi", "c [[ d"),
        ("for ((i = 0; i < 3; i++)); do x=(no $(a)); b <<<no $'\\t'; done", "a b"),
    ],
)
def test_what_is_inside_is_read(line, programs):
    script = read(line)
    assert script.understood
    assert sorted(part.argv[0].text for part in script.parts if part.argv) == sorted(programs.split())


@pytest.mark.parametrize("opener", ["$(", '"$(', "( ", "${x:-", "$((1+", "case x in x) ", "<(", "a <<E\n$("])
def test_deep_nesting_is_refused(opener):
    assert read(opener * 5000).unread == TOO_DEEP


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_runs_nothing_but_the_parts_of_an_understood_line(tmp_path):
    generator = random.Random(7)
    lines = (random_line(generator) for _ in range(int(os.environ.get("QUINTET_FUZZ_LINES", 1500))))
    scripts = {line: script for line in lines if (script := read_nested(line)).understood}
    commands = run_by_bash(scripts, tmp_path)
    assert sum(map(bool, commands)) > 300
    for (line, script), ran in zip(scripts.items(), commands, strict=True):
        assert all(is_one_of(script.parts, command) for command in ran), line
