"""The campaign's own databases, and the small disk that it fills."""

import errno
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg

from brothwatch_models.errors import InputError

# The byte of the shared-memory file on which SQLite takes its write lock.
_WAL_WRITE_LOCK = "120"
# Commits are asynchronous, and stay long in memory, unless the service asks otherwise as it must.
_SETTINGS = "-c listen_addresses= -c synchronous_commit=off -c wal_writer_delay=10s"


class SQLite:
    def __init__(self, folder):
        self._path = folder / "brothwatch.db"
        self.url = f"sqlite:///{self._path}"

    def is_written_by(self, pid):
        """Whether the process has begun to write a transaction, and has not finished its commit."""
        locks = (line.split() for line in Path("/proc/locks").read_text().splitlines())
        own = (each for each in locks if each[1:5] == ["POSIX", "ADVISORY", "WRITE", str(pid)])
        return any(each[6] == _WAL_WRITE_LOCK for each in own)

    def damage(self):
        with closing(sqlite3.connect(self._path)) as connection:
            return [
                row[0] for row in connection.execute("PRAGMA integrity_check") if row != ("ok",)
            ]

    def start(self):
        return True

    def close(self):
        pass


class PostgreSQL:
    """A new server with a private socket. Its log is kept off the disk that may be filled."""

    def __init__(self, folder, beside):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=_version)
        initdb = found[-1] if found else shutil.which("initdb")
        if not initdb:
            raise InputError("PostgreSQL is not installed: install it, or give --database sqlite")
        self._bin, self._data, self._home = Path(initdb).parent, folder / "data", beside / "pg"
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        for each in (self._data, self._home):
            each.mkdir()
            if self._user:
                shutil.chown(each, self._user)
        self.url = f"postgresql://postgres@/postgres?host={self._home}"
        self._connection = None
        options = ("--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync", "--wal-segsize=1")
        self._run("initdb", "-U", "postgres", *options).check_returncode()
        if not self.start():
            raise InputError(f"PostgreSQL did not start: see {self._home / 'log'}")

    def _run(self, program, *arguments):
        command = [self._bin / program, "-D", self._data, *arguments]
        return subprocess.run(command, user=self._user, cwd=self._home, capture_output=True)

    def start(self):
        """Start it unless it runs. False if it cannot, as on a full disk."""
        options = f"{_SETTINGS} -c unix_socket_directories={self._home}"
        running = self._run("pg_ctl", "status").returncode == 0
        return running or self._run("pg_ctl", "-l", "log", "-o", options, "start").returncode == 0

    def stop(self, mode):
        """`fast` is a clean stop. After `immediate` it has to recover, as from a crash."""
        self._run("pg_ctl", "-m", mode, "stop")

    def crash_a_backend(self):
        """Kill the server process of a client. The server then ends all others, and recovers."""
        (pid,) = self._ask("SELECT pg_backend_pid()")
        os.kill(pid, signal.SIGKILL)

    def is_written_by(self, pid):
        """Whether a client has written rows that it has not committed."""
        writing = "backend_type = 'client backend' AND backend_xid IS NOT NULL"
        return self._ask(f"SELECT count(*) FROM pg_stat_activity WHERE {writing}") > (0,)

    def _ask(self, query):
        with suppress(psycopg.OperationalError):
            if self._connection:
                return self._connection.execute(query).fetchone()
        self._connection = psycopg.connect(self.url, autocommit=True)
        return self._connection.execute(query).fetchone()

    def damage(self):
        return []

    def close(self):
        if self._connection:
            self._connection.close()
        self.stop("immediate")


def _version(initdb):
    return float(initdb.parents[1].name)


class Disk:
    """A file system of its own, in memory, which a file of ballast can fill to the last byte."""

    def __init__(self, folder):
        self.folder, self._ballast = folder, folder / "ballast"

    def fill(self, but=0):
        """Leave at most `but` bytes free."""
        # Shrunk first, so that the ballast takes little memory.
        _mount("-o", f"remount,size={shutil.disk_usage(self.folder).used + 2**22}", self.folder)
        with self._ballast.open("ab", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(2**16))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            file.truncate(max(file.tell() - but, 0))

    def free(self):
        self._ballast.unlink()
        _mount("-o", "remount,size=50%", self.folder)


def _mount(*arguments):
    done = subprocess.run(["mount", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise InputError(
            f"a disk to fill cannot be mounted ({done.stderr.strip()}): run as root, or name the "
            "other scenarios"
        )


@contextmanager
def small_disk(folder):
    _mount("-t", "tmpfs", "-o", "mode=755", "brothwatch-faults", folder)
    try:
        yield Disk(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
