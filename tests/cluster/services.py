"""A real PostgreSQL and a real Temporal dev server, each on a free loopback port and in a folder of its own."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg

PASSWORD = "open-sesame-7"
START_SECONDS = 60


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def find(program, folders, advice):
    path = shutil.which(program, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    assert path, f"The cluster tests need {program}: {advice}"
    return Path(path).resolve()


def wait_for(process, is_ready, log):
    deadline = time.monotonic() + START_SECONDS
    while not is_ready():
        assert process.poll() is None, log.read_text()
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)


class Postgres:
    def __init__(self, folder, fsync):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.bin, self.folder = find("initdb", folders, "apt-get install postgresql").parent, folder
        self.port, self._names, self._fsync = free_port(), count(), fsync
        self._as = {"cwd": folder, "env": {"LC_ALL": "C"}}
        if os.getuid() == 0:  # it refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        options = ["-U", "tester", "--pwfile", "password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"]
        subprocess.run([self.bin / "initdb", "-D", "data", *options], check=True, stdout=subprocess.DEVNULL, **self._as)

    def url(self, name="postgres", port=None):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{port or self.port}/{name}"

    def start(self):
        argv = [self.bin / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        argv += ["-c", f"fsync={self._fsync}"]
        with (log := self.folder / "log").open("a") as output:
            self.process = subprocess.Popen(argv, stdout=output, stderr=output, **self._as)
        ask = [self.bin / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        wait_for(self.process, lambda: subprocess.run(ask).returncode == 0, log)

    def stop(self):
        """Without a word to its clients or a checkpoint, so the next start recovers as from a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def restart(self, after=0):
        self.stop()
        time.sleep(after)
        self.start()

    @contextmanager
    def database(self, options=""):
        self._execute(f"CREATE DATABASE {(name := f'store{next(self._names)}')} {options}")
        yield name
        self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)


@contextmanager
def run_postgres(fsync=False):
    """A test kills the server and never the machine, so nothing is lost without `fsync`."""
    with tempfile.TemporaryDirectory(prefix="quintet-postgres-") as folder:
        server = Postgres(Path(folder), fsync)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def run_temporal():
    """Gives its address. Its web UI and its version check, which is its one call home, are off."""
    program = find("temporal", [Path(__file__).parents[2] / ".venv/temporal/bin"], "`make test-cluster` installs it")
    address = f"127.0.0.1:{(port := free_port())}"
    argv = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    argv += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    with tempfile.TemporaryDirectory(prefix="quintet-temporal-") as folder:
        env = {"HOME": folder, "TEMPORAL_VERSION_CHECK_DISABLED": "true"}
        with (log := Path(folder) / "log").open("w") as output:
            process = subprocess.Popen(argv, stdout=output, stderr=output, env=env)
        try:
            ask = [program, "operator", "namespace", "describe", "--namespace", "default", "--address", address]
            wait_for(process, lambda: subprocess.run(ask, capture_output=True, env=env).returncode == 0, log)
            yield address
        finally:
            process.kill()
            process.wait()
