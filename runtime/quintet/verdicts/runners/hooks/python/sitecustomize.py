"""Run by every Python that a check starts. It hooks a test runner when that is imported, and does nothing else.

The project's interpreter runs this folder, so it needs only Python 3.6. This file is valid Python 2 too.
"""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
HOOKS = {"_pytest.config": "quintet_pytest", "unittest": "quintet_unittest", "tox": "quintet_tox"}


class Finder:
    """Calls a hook's `install` with the runner's module, once that has been executed."""

    def find_spec(self, name, path=None, target=None):
        if name not in HOOKS:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = Loader(spec.loader, HOOKS[name])
        return spec


class Loader:
    def __init__(self, loader, hook):
        self.loader, self.hook = loader, hook

    def __getattr__(self, name):
        return getattr(self.loader, name)

    def exec_module(self, module):
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        sys.path.insert(0, HERE)
        try:
            __import__(self.hook).install(module)
        finally:
            sys.path.remove(HERE)


def run_the_shadowed_sitecustomize():
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this
    sys.modules["quintet_" + __name__] = this  # Python 2 empties a module that nothing holds


sys.path[:] = [entry for entry in sys.path if entry != HERE]
if sys.version_info >= (3, 6):  # noqa: UP036
    sys.meta_path.insert(0, Finder())
run_the_shadowed_sitecustomize()
