"""Run by every Python that a check starts, so this file is valid Python 2. The hooks need Python 3.6."""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if entry != HERE]
if sys.version_info >= (3, 6):  # noqa: UP036
    with open(os.path.join(HERE, "quintet_finder.py"), "rb") as file:
        exec(compile(file.read(), "<quintet_finder>", "exec"), {"HERE": HERE, "__name__": "quintet_finder"})

# Run the sitecustomize that this one shadows. Python 2 empties a module that nothing holds.
sys.modules["quintet_sitecustomize"] = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = sys.modules["quintet_sitecustomize"]
