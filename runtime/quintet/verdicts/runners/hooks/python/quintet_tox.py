"""tox gives its commands only the variables that its config lists. This passes on those that hook the runners."""

import subprocess

from quintet_records import SETTINGS


def install(_tox):
    start = subprocess.Popen.__init__

    def start_hooked(self, *args, **options):
        if options.get("env") is not None:
            options["env"] = env = dict(options["env"])
            for name in ("PYTHONPATH", "NODE_OPTIONS"):
                added = SETTINGS["added"][name]
                if added[:-1] not in env.get(name, ""):
                    env[name] = added + env[name] if env.get(name) else added[:-1]
        start(self, *args, **options)

    subprocess.Popen.__init__ = start_hooked
