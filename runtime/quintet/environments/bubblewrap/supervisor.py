"""The first process of a sandbox, in place of bubblewrap's own, which ends all others the moment the command exits.

This one gives them time, since one may be a `tee` with the last of the output, and names those that it then ends.
"""

import math
import re
import shlex

from quintet_actors.state.checks import ErrorClass
from quintet_actors.state.facts import Exit

from ..backend import LEFT_RUNNING, MAX_NAMED

_NAME = "quintet-supervisor"
_STEP_SECONDS = 0.02
_NOT_STARTED = re.compile(rf"^{_NAME}: line \d+: (?:exec: )?", re.MULTILINE)
_SCRIPT = rf"""exec 2>/dev/null; (exec 2>&1; exec -- "${{@:2}}"); status=$? steps=0
while kill -0 -1; do
  if ((++steps <= 50 && steps != $1)); then command -p sleep {_STEP_SECONDS}
  elif (($1 < 0)); then command -p sleep 0.5
  else
    left=()
    for each in /proc/[0-9]*; do
      words=(); mapfile -d '' words <"$each/cmdline"; line=${{words[*]}}
      [[ $each != /proc/1 && $line ]] && left+=("${{line:0:80}}")
    done
    printf -v names '`%s`, ' "${{left[@]:0:{MAX_NAMED}}}"
    [[ $left ]] && printf '\n'{shlex.quote(LEFT_RUNNING)}'\n' "${{names%, }}"
    break
  fi
done
exit $status"""


def supervised(bash: str | None, linger: float) -> list[str]:
    """Bubblewrap's last words before the command. With `-p`, bash runs nothing that the environment names."""
    steps = -1 if linger == math.inf else round(linger / _STEP_SECONDS)
    return ["--as-pid-1", "--", bash, "-pc", _SCRIPT, _NAME, str(steps)] if bash else ["--"]


def unless_started(exit: Exit) -> Exit:
    """A program that the supervisor could not start has an error, and no status."""
    if exit.status not in (126, 127) or not _NOT_STARTED.search(exit.output):
        return exit
    cause = ErrorClass.NOT_FOUND if exit.status == 127 else ErrorClass.NOT_EXECUTABLE
    return Exit(status=None, output=_NOT_STARTED.sub("", exit.output), error=cause)
