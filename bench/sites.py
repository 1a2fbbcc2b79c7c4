"""The sites, each on a loopback port of its own under one nginx."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import SOURCE, WORK, BenchError, feeds, shop, tls
from .loopback import HOST, fetch, free_ports, listening
from .process import Process, cpu_of

PYTHON_DOCS = Path("/usr/share/doc/python3.11/html")
POSTGRESQL_DOCS = Path("/usr/share/doc/postgresql-doc-15/html")
ROOTS = {
    "shop": shop.ROOT,
    "shop-tls": tls.ROOT,
    "shop-hosts": shop.ROOT,
    "feeds": feeds.ROOT,
    "app": SOURCE / "app",
    "corners": WORK / "corners/site",
    "python-docs": PYTHON_DOCS,
    "postgresql-docs": POSTGRESQL_DOCS,
}

SLOW_HOSTS = [f"127.0.{number // 250}.{number % 250 + 1}" for number in range(1000)]
COPIES = SLOW_HOSTS[:8]
# The sites that are on more addresses than 127.0.0.1, which is the first.
ADDRESSES = {"shop": COPIES, "shop-tls": COPIES, "shop-hosts": SLOW_HOSTS}
LOG = WORK / "nginx" / "access.log"
DIRECTIVES = {
    "corners": "location = /hook { return 204; }",
    "shop-tls": f"""
        ssl_certificate "{tls.CERTIFICATE}";
        ssl_certificate_key "{tls.KEY}";
        ssl_protocols TLSv1.2 TLSv1.3;
        gzip_static on;
        access_log "{LOG}" spoken;
    """,
    "shop-hosts": f"""
        location / {{ echo_sleep 0.05; echo_exec @now; }}
        location @now {{ }}
        access_log "{LOG}" spoken;
    """,
}

ECHO_MODULE = Path("/usr/lib/nginx/modules/ngx_http_echo_module.so")
# Debian leaves /usr/sbin out of an ordinary user's PATH.
NGINX = shutil.which("nginx") or "/usr/sbin/nginx"

CONFIG = """\
load_module {echo};
{user}
daemon off;
worker_processes 1;
pid nginx.pid;
error_log stderr crit;
worker_rlimit_nofile 10000;
events {{ worker_connections 8000; }}
http {{
    types {{ text/html html; text/plain txt py; text/xml xml; text/csv csv; }}
    default_type application/octet-stream;
    charset utf-8;
    access_log off;
    log_format spoken '$server_addr $server_protocol $sent_http_content_encoding $connection';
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
    _nginx: Process
    _status_port: int
    _status_calls: int = 0

    def url(self, site: str) -> str:
        return f"{'https' if is_secure(site) else 'http'}://{HOST}:{self.ports[site]}"

    def cpu(self) -> float:
        """The seconds that nginx has used so far."""
        return cpu_of(self._nginx.tree())

    def take_log(self) -> list[list[str]]:
        """The host, protocol, coding and connection of each logged reply since the last call."""
        lines = LOG.read_text().splitlines()
        LOG.write_text("")
        return [line.split() for line in lines]

    def requests(self) -> int:
        """How many requests the sites have answered so far."""
        self._status_calls += 1
        counters = fetch(self._status_port, "/").splitlines()[2]
        return int(counters.split()[2]) - self._status_calls


def is_secure(site: str) -> bool:
    return site.endswith("-tls")


def server(site: str, port: int) -> str:
    options = " ssl http2" if is_secure(site) else ""
    listen = (f"listen {host}:{port}{options};" for host in ADDRESSES.get(site, [HOST]))
    return f'    server {{ {" ".join(listen)} root "{ROOTS[site]}"; {DIRECTIVES.get(site, "")} }}'


def require_packages() -> None:
    present = {
        "nginx": shutil.which(NGINX),
        "libnginx-mod-http-echo": ECHO_MODULE.exists(),
        "openssl": shutil.which("openssl"),
        "wrk": shutil.which("wrk"),
        "python3.11-doc": (PYTHON_DOCS / "index.html").exists(),
        "postgresql-doc-15": (POSTGRESQL_DOCS / "index.html").exists(),
    }
    if missing := [package for package, found in present.items() if not found]:
        raise BenchError(f"packages are missing; run: apt-get install {' '.join(missing)}")


@contextmanager
def serve() -> Iterator[Sites]:
    shop.generate()
    tls.compress_shop()
    tls.certify(COPIES)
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
            echo=ECHO_MODULE,
            host=HOST,
            status_port=status_port,
            servers="\n".join(server(site, port) for site, port in ports.items()),
        )
    )
    with Process("nginx", [NGINX, "-e", "stderr", "-p", prefix, "-c", "nginx.conf"]) as nginx:
        nginx.wait_until(lambda: listening(status_port))
        yield Sites(ports, nginx, status_port)
