import random
import shutil
import subprocess

import pytest

from quintet.permissions.bash import MAX_LINE, plain_command, read
from quintet_actors.state.checks import Command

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


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_runs_nothing_but_the_parts_of_an_understood_line(tmp_path):
    """Bash is the oracle: no program is found, and each attempt to run one is recorded."""
    pieces = [
        "a",
        "b",
        "c",
        " ",
        " ",
        " ",
        "'",
        '"',
        "\\",
        "\n",
        ";",
        "&&",
        "||",
        "|",
        "#",
        "$",
        "(",
        ")",
        "`",
        "{",
        "}",
    ]
    pieces += ["=", "!", "[", "]", "\r", "\t", "2>&1", "<", ",", "é", "$(", "\\\n", "'x y'", '"x\\"y"', "if ", "time "]
    generator = random.Random(7)
    lines = ("a" + "".join(generator.choices(pieces, k=generator.randint(1, 9))) for _ in range(2500))
    scripts = {line: script for line in lines if (script := read(line)).understood}
    scripts = {line: s for line, s in scripts.items() if not any(w.expands for p in s.parts for w in p.words)}
    record = r"""command_not_found_handle() { local IFS=$'\37'; printf '%s\36' "${*//$'\n'/N}" >&3; }; PATH=/nowhere"""
    loop = r"""for line; do (eval "$line"; wait) 3>&1 >&2; printf '\0'; done"""
    argv = [shutil.which("bash"), "-c", f"{record}; {loop}", "bash", *scripts]
    outputs = subprocess.run(argv, cwd=tmp_path, capture_output=True).stdout.decode().split("\0")[:-1]
    assert sum(map(bool, outputs)) > 200
    for (line, script), output in zip(scripts.items(), outputs, strict=True):
        expected = {"\37".join(word.text.replace("\n", "N") for word in part.argv) for part in script.parts}
        assert set(output.split("\36")[:-1]) <= expected, line
