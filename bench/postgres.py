"""A PostgreSQL server of our own on loopback, and what its work costs. The tests use it too."""

import itertools
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, TypeVar

import psycopg

from . import BenchError
from .loopback import HOST, free_ports
from .process import PATIENCE, children_by_parent, cpu_of

USER = "netweir"
S = TypeVar("S", bound="Server")


def program(name: str) -> Path:
    found = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    newest = max(found, key=lambda path: float(path.parents[1].name), default=None)
    if newest is None:
        raise BenchError("PostgreSQL is missing: apt-get install postgresql")
    return newest


def as_owner(*command: str | Path) -> list[str | Path]:
    """The server refuses to run as root. Whatever ends us ends it too."""
    other = ["--reuid=postgres", "--regid=postgres", "--clear-groups"] if os.getuid() == 0 else []
    return ["setpriv", *other, "--pdeathsig=QUIT", *command]


def sql(url: str, statement: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
    with psycopg.connect(url, autocommit=True, client_encoding="utf8") as db:
        cursor = db.execute(statement.encode(), values or None)
        return cursor.fetchall() if cursor.description else []


class Server:
    """Running, with its files in a temporary folder. Keywords are lines of postgresql.conf."""

    def __init__(self, auth: str = "scram-sha-256", **settings: object) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="netweir-postgres-"))
        [self.port] = free_ports(1)
        self.password = secrets.token_hex(12)
        self.settings = {"listen_addresses": HOST, "unix_socket_directories": "", **settings}
        self._numbers = itertools.count()
        self.keep("password", self.password.encode())
        flags = ["--no-sync", f"--auth={auth}", "--pwfile=password", "--encoding=UTF8"]
        # As on most real servers, its own order of text is not that of the bytes.
        flags += ["--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en"]
        initdb = as_owner(program("initdb"), "-U", USER, *flags, "data")
        subprocess.run(initdb, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
        self.start()

    def __enter__(self: S) -> S:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def keep(self, name: str, content: bytes) -> Path:
        """Writes a file that the server alone can read."""
        file = self.folder / name
        file.write_bytes(content)
        file.chmod(0o600)
        if os.getuid() == 0:
            for path in self.folder, file:
                shutil.chown(path, "postgres")
        return file

    def start(self) -> None:
        flags = [f"--{name}={value}" for name, value in self.settings.items()]
        command = as_owner(program("postgres"), "-D", "data", "-p", str(self.port), *flags)
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                sql(self.url(), "SELECT 1")
                return
            except psycopg.OperationalError:
                time.sleep(0.02)
        raise BenchError(f"PostgreSQL did not start:\n{self.log}")

    def stop(self, how: int = signal.SIGINT) -> None:
        """SIGINT is a clean stop. After SIGQUIT it recovers from its log, as after a crash."""
        self.process.send_signal(how)
        self.process.wait(PATIENCE)

    def restart(self, how: int = signal.SIGINT) -> None:
        self.stop(how)
        self.start()

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def url(self, database: str = "postgres") -> str:
        return f"postgres://{USER}:{self.password}@{HOST}:{self.port}/{database}"

    def fresh(self) -> str:
        """The URL of a new, empty database."""
        name = f"service{next(self._numbers)}"
        sql(self.url(), f"CREATE DATABASE {name} STRATEGY FILE_COPY")
        return self.url(name)

    def drop(self, url: str) -> None:
        sql(self.url(), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@dataclass(frozen=True)
class Cost:
    """What a server has done. One reading less an earlier one is what it did between them."""

    cpu: float  # seconds
    statements: float  # with BEGIN and COMMIT
    logged: float  # bytes of write-ahead log
    stored: float  # bytes of tables and indexes

    def __sub__(self, earlier: "Cost") -> "Cost":
        return Cost(*(a - b for a, b in zip(astuple(self), astuple(earlier), strict=True)))


class Metered(Server):
    """A server with the default settings, which counts what its clients ask of it."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(shared_preload_libraries="pg_stat_statements", **settings)
        self._meter = psycopg.connect(self.url(), autocommit=True)
        self._meter.execute("CREATE EXTENSION pg_stat_statements")

    def __exit__(self, *_: object) -> None:
        self._meter.close()
        super().__exit__()

    def cost(self) -> Cost:
        [counts] = self._meter.execute(
            """SELECT COALESCE((SELECT SUM(calls) FROM pg_stat_statements
                    WHERE dbid IN (SELECT oid FROM pg_database WHERE datname LIKE 'service%')), 0),
                pg_current_wal_insert_lsn() - '0/0',
                (SELECT SUM(pg_database_size(oid)) FROM pg_database)"""
        )
        workers = children_by_parent().get(self.process.pid, [])
        others = [pid for pid in workers if pid != self._meter.info.backend_pid]
        return Cost(cpu_of([self.process.pid, *others]), *map(float, counts))


if __name__ == "__main__":
    # Runs a command with a server's URL in TEST_POSTGRES.
    with Server(fsync="off") as server:
        environment = os.environ | {"TEST_POSTGRES": server.url()}
        sys.exit(subprocess.run(sys.argv[1:], env=environment, check=False).returncode)
