"""What a workload has to work with: the running sites and the installed programs."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import WORK, tls
from .loopback import fetch, free_ports, listening
from .process import Process
from .programs import OURS, Program
from .sites import Sites, is_secure


@dataclass(frozen=True)
class Rig:
    sites: Sites
    commands: Mapping[Program, Path]
    projects: Mapping[Program, Path]

    def start(
        self, program: Program, site: str, *arguments: str | Path, env: dict[str, str] | None = None
    ) -> Process:
        """Starts a program in its project, with its spiders pointed at a site."""
        project = self.projects[program]
        # A spider argument sent to the service may not name a loopback host; its code may.
        env = {"BENCH_SITE": self.sites.url(site), **(env or {})}
        if is_secure(site):
            env["SSL_CERT_FILE"] = str(tls.AUTHORITY)
        return Process(project.name, [self.commands[program], *arguments], project, env)

    @contextmanager
    def server(
        self, program: Program, site: str, *arguments: str | Path, env: dict[str, str] | None = None
    ) -> Iterator[tuple[Process, int]]:
        """Starts a program that takes `--port`; gives it and the port once it listens."""
        [port] = free_ports(1)
        with self.start(program, site, *arguments, "--port", str(port), env=env) as process:
            process.wait_until(lambda: listening(port))
            yield process, port

    @contextmanager
    def daemon(self, site: str, data: Path | None = None) -> Iterator[tuple[Process, int]]:
        """Our service with its project loaded, and an empty queue unless `data` holds one."""
        data = data or scratch()
        arguments = ["serve", "--project", str(self.projects[OURS]), "--dir", str(data)]
        with self.server(OURS, site, *arguments) as (process, port):
            fetch(port, "/spiders")  # answers once the project has loaded
            yield process, port


def scratch() -> Path:
    """An empty folder, good until the next call."""
    folder = WORK / "scratch"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    return folder
