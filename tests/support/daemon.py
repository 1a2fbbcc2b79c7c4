"""A real `netweir serve` in a process of its own, and a client for it."""

import http.client
import json
import os
import re
import signal
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from bench import postgres
from support.build import NETWEIR
from support.project import wait_until

PATIENCE = 60


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def children(pid):
    try:
        return [int(n) for n in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    except OSError:
        return []


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def status(pid, field):
    """A number from the process's status file. Memory is in kB."""
    text = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"^{field}:\s+(\d+)", text, re.MULTILINE)[1])


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def ok(self, status=200):
        """The JSON body, once the status is as expected."""
        assert self.status == status, self.body
        return self.json

    def problem(self, status):
        """The `detail`, once this is a problem document with that status."""
        problem = self.ok(status)
        assert self.headers["Content-Type"] == "application/problem+json"
        assert problem["status"] == status and problem["title"] and problem["type"]
        return problem["detail"]


class Daemon:
    """Keeps its data and what it prints in `folder`. It can be stopped and started again.

    `db` is the URL of its PostgreSQL database, if it has one.
    """

    def __init__(self, folder, *flags, env=None, program=(NETWEIR,), db=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.data = folder, folder / "data"
        self.command = [*program, "serve", "--port", "0", "--dir", self.data, *flags]
        self.db = db
        self.env = os.environ | ({"NETWEIR_DB": db} if db else {}) | (env or {})
        self.headers = {}
        self.start()

    def start(self):
        with open(self.folder / "output", "w") as output:
            self.process = subprocess.Popen(
                self.command, stdout=output, stderr=output, env=self.env, cwd=self.folder
            )
        wait_until(lambda: self.ports or self.process.poll() is not None)
        assert self.ports, self.output
        self.port = self.ports[0]

    def stop(self, how=signal.SIGTERM):
        """Send the signal and return the exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(10)
        finally:
            self.process.kill()

    @property
    def output(self):
        return (self.folder / "output").read_text()

    @property
    def ports(self):
        return [int(n) for n in re.findall(r"Listening on http://\S+:(\d+)\n", self.output)]

    @property
    def workers(self):
        return [pid for template in children(self.process.pid) for pid in children(template)]

    @property
    def sockets(self):
        return sum(each.is_socket() for each in Path(f"/proc/{self.process.pid}/fd").iterdir())

    def status(self, field):
        return status(self.process.pid, field)

    def sql(self, statement, *values):
        """The rows of a statement, with `?` for each value, run on the daemon's database."""
        if self.db:
            return postgres.sql(self.db, statement.replace("?", "%s"), values)
        with closing(sqlite3.connect(self.data / "netweir.db")) as db, db:
            return db.execute(statement, values).fetchall()

    def tables(self):
        names = "SELECT name FROM sqlite_schema WHERE type = 'table'"
        if self.db:
            names = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        return {name for (name,) in self.sql(names) if "sql" not in name}

    def send(self, method, path, body=None, headers=None):
        """Send a request, and return its connection with the reply unread."""
        if isinstance(body, (dict, list)):
            body = json.dumps(body)
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request(method, path, body, {**self.headers, **(headers or {})})
        return connection

    @staticmethod
    def receive(connection):
        try:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def call(self, method, path, body=None, headers=None):
        return self.receive(self.send(method, path, body, headers))

    def get(self, path, headers=None, **query):
        return self.call("GET", f"{path}?{urlencode(query)}" if query else path, None, headers)

    def post(self, path, body=None, headers=None):
        return self.call("POST", path, body, headers)

    def parse(self, spider, url, **options):
        return self.post("/parse", {"spider": spider, "url": url, **options})

    def submit(self, spider, **fields):
        """Start a job and return its id."""
        return self.post("/crawl", {"spider": spider, **fields}).ok(202)["id"]

    def job(self, job_id):
        return self.get(f"/jobs/{job_id}").ok()

    def wait(self, job_id):
        """The job, once it has ended."""
        job = self.get(f"/jobs/{job_id}", wait=PATIENCE - 5).ok()
        assert job["finished_at"], (job, self.log(job_id))
        return job

    def crawl(self, spider, **fields):
        return self.wait(self.submit(spider, **fields))

    def items(self, job_id, **query):
        reply = self.get(f"/jobs/{job_id}/items", **query)
        assert reply.status == 200, reply.body
        return [json.loads(line) for line in reply.body.splitlines()]

    def log(self, job_id):
        return self.get(f"/jobs/{job_id}/log").body.decode()
