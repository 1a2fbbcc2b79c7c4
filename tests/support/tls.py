"""nginx on loopback, speaking TLS and HTTP/2 with a certificate from a new authority."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from types import SimpleNamespace

import pytest
import trustme

CONFIG = """
daemon off; master_process off; pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    SERVERS
}
"""
SITE = """
server {
    listen 127.0.0.1:PORT ssl http2;
    ssl_certificate site.pem; ssl_certificate_key site.pem;
    default_type text/html; gzip on; gzip_min_length 1;
    return 200 "$server_protocol connection=$connection proxy=$http_proxy_authorization";
}
"""


@contextlib.contextmanager
def nginx(folder, servers):
    """Runs in `folder`, with `servers` in its `http` block."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("nginx is not installed")
    (folder / "nginx.conf").write_text(CONFIG.replace("SERVERS", servers))
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            # nginx writes this file once it is listening.
            while not (folder / "nginx.pid").exists():
                assert process.poll() is None, "nginx did not start"
                time.sleep(0.01)
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def secure_site(folder, **certificate):
    """Gives `url`, `port`, `certificate`, and in `trust` the environment that trusts it.

    The certificate is for `localhost`. Every path answers with a line about the request.
    """
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "authority.pem")
    issued = authority.issue_cert("localhost", **certificate)
    issued.private_key_and_cert_chain_pem.write_to_path(folder / "site.pem")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with nginx(folder, SITE.replace("PORT", str(port))):
        trust = {"SSL_CERT_FILE": str(folder / "authority.pem")}
        url = f"https://localhost:{port}/"
        yield SimpleNamespace(url=url, port=port, trust=trust, certificate=folder / "site.pem")
