"""The first process of a sandbox, in place of bubblewrap's own, which ends all others the moment the command exits.

This one gives them time, since one may be a `tee` with the last of the output, and names those that it then ends.
"""

import math
import re
import shlex
from pathlib import Path

from quintet_actors.state.checks import ErrorClass
from quintet_actors.state.facts import Exit

from ..backend import LEFT_RUNNING, LINGER_SECONDS, MAX_NAMED

OUTPUT = Path("/dev/.quintet/output")
_NAME = "quintet-supervisor"
_STEP_SECONDS = 0.02
_NOT_STARTED = re.compile(rf"^(?:{_NAME}|environment): line \d+: (?:exec: )?", re.MULTILINE)
_SUPERVISE = rf"""exec 2>/dev/null
supervise() {{
  (exec 2>&1; exec -- "${{@:2}}"); local status=$? steps=0 left=() each words line names
  while kill -0 -1; do
    if ((++steps <= 50 && steps != $1)); then command -p sleep {_STEP_SECONDS}
    elif (($1 < 0)); then command -p sleep 0.5
    else
      for each in /proc/[0-9]*; do
        words=(); mapfile -d '' words <"$each/cmdline"; line=${{words[*]}}
        [[ $each != /proc/1 && $line ]] && left+=("${{line:0:80}}")
      done
      printf -v names '`%s`, ' "${{left[@]:0:{MAX_NAMED}}}"
      [[ $left ]] && printf '\n'{shlex.quote(LEFT_RUNNING)}'\n' "${{names%, }}"
      exit $status
    fi
  done
  return $status
}}
"""
# It exits, with the line's status, when only the end of the sandbox can clear up what the line has left.
_SERVE = rf"""(: </proc/1/environ) && exit
echo ready
while TMOUT= read -r quintet_size && TMOUT= LC_ALL=C read -rN "$quintet_size" quintet_line; do
  supervise "$1" "$2" -c -- "$quintet_line" </dev/null >{OUTPUT}; quintet_status=$?
  for quintet_table in /proc/sysvipc/*; do
    {{ read -r _ && read -r _; }} <"$quintet_table" && exit $quintet_status
  done
  echo $quintet_status
done"""


def supervised(bash: str | None, linger: float) -> list[str]:
    """Bubblewrap's last words before the command."""
    return _first_process(bash, 'supervise "$@"', linger) if bash else ["--"]


def serving(copy: int, bash: str) -> list[str]:
    """Bubblewrap's last words for a sandbox that is kept. `copy` is an inherited descriptor of `bash`.

    It reads each line after its size in bytes, sends the output to `OUTPUT`, and prints the status.
    """
    return [*_first_process(f"/proc/self/fd/{copy}", f"exec {copy}<&-; {_SERVE}", LINGER_SECONDS), bash]


def _first_process(bash: str, script: str, linger: float) -> list[str]:
    """With `-p`, bash runs nothing that the environment names."""
    steps = -1 if linger == math.inf else round(linger / _STEP_SECONDS)
    return ["--as-pid-1", "--", bash, "-pc", _SUPERVISE + script, _NAME, str(steps)]


def unless_started(exit: Exit) -> Exit:
    """A program that the supervisor could not start has an error, and no status."""
    if exit.status not in (126, 127) or not _NOT_STARTED.search(exit.output):
        return exit
    cause = ErrorClass.NOT_FOUND if exit.status == 127 else ErrorClass.NOT_EXECUTABLE
    return Exit(status=None, output=_NOT_STARTED.sub("", exit.output), error=cause)
