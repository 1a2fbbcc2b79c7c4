"""The sites, each on a loopback port of its own under one nginx."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import SOURCE, WORK, BenchError, feeds, shop
from .loopback import HOST, fetch, free_ports, listening
from .process import Process

PYTHON_DOCS = Path("/usr/share/doc/python3.11/html")
POSTGRESQL_DOCS = Path("/usr/share/doc/postgresql-doc-15/html")
ROOTS = {
    "shop": shop.ROOT,
    "feeds": feeds.ROOT,
    "app": SOURCE / "app",
    "corners": WORK / "corners/site",
    "python-docs": PYTHON_DOCS,
    "postgresql-docs": POSTGRESQL_DOCS,
}

# Debian leaves /usr/sbin out of an ordinary user's PATH.
NGINX = shutil.which("nginx") or "/usr/sbin/nginx"

CONFIG = """\
{user}
daemon off;
worker_processes 1;
pid nginx.pid;
error_log stderr crit;
events {{ worker_connections 1000; }}
http {{
    types {{ text/html html; text/plain txt py; text/xml xml; text/csv csv; }}
    default_type application/octet-stream;
    charset utf-8;
    access_log off;
    sendfile on;
    tcp_nopush on;
    keepalive_requests 1000000;
    client_body_temp_path temp;
    fastcgi_temp_path temp;
    proxy_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    server {{ listen {host}:{status_port}; location / {{ stub_status; }} }}
{servers}
}}
"""


@dataclass
class Sites:
    ports: dict[str, int]
    _status_port: int
    _status_calls: int = 0

    def url(self, site: str) -> str:
        return f"http://{HOST}:{self.ports[site]}"

    def requests(self) -> int:
        """How many requests the sites have answered so far."""
        self._status_calls += 1
        counters = fetch(self._status_port, "/").splitlines()[2]
        return int(counters.split()[2]) - self._status_calls


def require_packages() -> None:
    present = {
        "nginx": shutil.which(NGINX),
        "wrk": shutil.which("wrk"),
        "python3.11-doc": (PYTHON_DOCS / "index.html").exists(),
        "postgresql-doc-15": (POSTGRESQL_DOCS / "index.html").exists(),
    }
    if missing := [package for package, found in present.items() if not found]:
        raise BenchError(f"packages are missing; run: apt-get install {' '.join(missing)}")


@contextmanager
def serve() -> Iterator[Sites]:
    shop.generate()
    feeds.generate()
    status_port, *others = free_ports(1 + len(ROOTS))
    ports = dict(zip(ROOTS, others, strict=True))
    feeds.write_sitemap(f"http://{HOST}:{ports['feeds']}")
    prefix = WORK / "nginx"
    prefix.mkdir(exist_ok=True)
    (prefix / "nginx.conf").write_text(
        CONFIG.format(
            # Under root the workers would become `nobody`, who cannot see into a private home.
            user="user root;" if os.geteuid() == 0 else "",
            host=HOST,
            status_port=status_port,
            servers="\n".join(
                f'    server {{ listen {HOST}:{port}; root "{ROOTS[site]}"; }}'
                for site, port in ports.items()
            ),
        )
    )
    with Process("nginx", [NGINX, "-e", "stderr", "-p", prefix, "-c", "nginx.conf"]) as nginx:
        nginx.wait_until(lambda: listening(status_port))
        yield Sites(ports, status_port)
