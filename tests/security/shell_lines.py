"""Random shell lines, and what real bash runs of them. No program can be found, so each attempt is only recorded."""

import re
import shutil
import subprocess

# C is a command, W a word, T the text of a here-document.
FORMS = {
    "C": [
        *(
            "a W",
            "b W W",
            "git push",
            "git push W",
            "x=W",
            "x=W a",
            "C; C",
            "C && C",
            "C || C",
            "C | C",
            "C\nC",
            "C & C",
        ),
        *("(C)", "{ C; }", "! C", "time C", "time -p C", "if C; then C; else C; fi", "for x in W; do C; done"),
        *("f() { C; }; f W", "function f { C; }\nf", "f() (C); f", "x=(W W)", "x=([k]=W\nW)", "C # W\nC"),
        *("case W in W) C;; *) C;; esac", "case a in\n(a|W) C;&\nb) C\nesac", "[[ W == W || -n W ]] && C"),
        *("[[ a =~ (a|W) ]] && C", "if [[ W ]] then C; fi", "((1 + $(C)))", "a <<E\nT\nE\nC", "a <<'E' && C\nT\nE\nC"),
        *("a <<-E\n\tT\n\tE\nC", 'a <<E <<"F"\nT\nE\nT\nF\nC', "a <<<W", "a >&W", "a 2>&1 W", "a < <(C)", "eval 'C'"),
    ],
    "W": [
        *("a", "b", "1", "'C'", '"T"', "$(C)", '"$(C)"', "`C`", "$x", "${x:-W}", '"${x:-W}"', '"${x#W}"', "${x/W/W}"),
        *("$((1+$(C)))", "$(($x))", "${x[1]}", "${x:1:W}", "<(C)", "WW", "$'a\\n'", "$'\\''", "\\a", "a\\\n b", "$$"),
    ],
    "T": ["a", "git push", "$(C)", "`C`", "\\$(C)", "'W'", "$x", "T\nT", "T\\\nT", "T T", "${x:-W}", ")", "E "],
}
LEAVES = {"C": ["a", "git push", "b a"], "W": ["a", "$x", "b"], "T": ["a", "git push"]}
NOISE = [*"'\"\\\n;&|#$()`{}[]!<>=- \tE", "\\\n", "$(", "<<", ";;", " esac ", "\nE\n", "\nE)", "\r", "é", "]]", "))"]

_RECORD = r"""command_not_found_handle() { local IFS=$'\37'; printf '%s\36' "${*//$'\n'/N}" >&9; }"""
_LOOP = r"""while IFS= read -rd '' line; do (eval "$line"; wait) </dev/null 8>&1 &>/dev/null |
while read -r _; do :; done
printf '\0' >&9; done 9>&1"""


def random_line(generator):
    """Well formed, and then damaged in up to three places."""

    def grown(form, depth):
        choices = FORMS if depth else LEAVES
        return re.sub("[CWT]", lambda hole: grown(generator.choice(choices[hole[0]]), max(depth - 1, 0)), form)

    line = grown("C", generator.randint(1, 3))
    for _ in range(generator.randint(0, 3)):
        at = generator.randrange(len(line) + 1)
        line = line[:at] + generator.choice(["", *NOISE]) + line[at + generator.randint(0, 1) :]
    return line.replace("/", "%")  # so that no path leaves the folder


def run_by_bash(lines, folder):
    """For each line, the commands that bash tried to run, with N for a line break in a word."""
    argv = [shutil.which("bash"), "-c", f"{_RECORD}; PATH=/nowhere FUNCNEST=3; {_LOOP}"]
    given = "".join(f"{line}\0" for line in lines).encode()
    printed = subprocess.run(argv, cwd=folder, env={}, input=given, capture_output=True).stdout.decode(errors="replace")
    return [[command.split("\37") for command in each.split("\36")[:-1]] for each in printed.split("\0")[:-1]]


def is_one_of(parts, command):
    """Whether a command that was run is one of these parts, as far as their words are literal."""

    def fits(argv):
        literal = next((argv[:index] for index, word in enumerate(argv) if word.expands), argv)
        texts = [word.text.replace("\n", "N") for word in literal]
        return texts == (command if literal is argv else command[: len(texts)])

    return any(fits(part.argv) for part in parts)
