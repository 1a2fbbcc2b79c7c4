"""The files and commands of the production page, as they stand there."""

import configparser
import http.client
import json
import os
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import threading

import pytest
import trustme
from support.build import NETWEIR, ROOT
from support.chain import ENDLESS
from support.daemon import PATIENCE, Daemon
from support.project import wait_until
from support.scrapyd import egg_of
from support.site import links
from support.tls import nginx
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

PAGE = (ROOT / "docs/production.md").read_text()
TOKEN = "a-long-token-for-the-tests"


def block(language, having="", **changes):
    """The one block that has this text. Each change is a pair of the page's text and ours."""
    found = re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.M | re.S)
    [text] = [each for each in found if having in each]
    for theirs, ours in changes.values():
        assert theirs in text
        text = text.replace(theirs, str(ours))
    return text


@pytest.fixture
def gate(shop):
    """The chain stops at its third page until this is set, and ends at its fifth."""
    gate = threading.Event()
    shop["/page/3"] = lambda _: gate.wait() and f"<h1>/page/3</h1>{links(4)}"
    shop["/page/5"] = "<h1>/page/5</h1>"
    yield gate
    gate.set()


def test_systemd_accepts_the_unit_and_its_command_serves(tmp_path, project, shop):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    unit = tmp_path / "netweir.service"
    program, root = ("/opt/netweir/bin/netweir", NETWEIR), ("/srv/shop", project.root)
    unit.write_text(block("ini", program=program, root=root))
    verify = ["systemd-analyze", "verify", "--recursive-errors=no", unit]
    verified = subprocess.run(verify, check=False, capture_output=True, text=True)
    assert verified.returncode == 0 and "netweir" not in verified.stderr, verified.stderr

    settings = configparser.ConfigParser()
    settings.read(unit)
    flags = settings["Service"]["ExecStart"].replace("--dir /var/lib/netweir", "")
    project.write("chain.py", ENDLESS)
    daemon = Daemon(tmp_path / "daemon", *shlex.split(flags)[2:])
    try:
        daemon.submit("chain")
        wait_until(lambda: shop.paths)
    finally:
        assert daemon.stop() == 0


def test_the_containers_command_needs_a_token(tmp_path, project):
    text = block("dockerfile", root=("/srv/shop", project.root), data=("/data", tmp_path / "data"))
    lines = dict(line.split(" ", 1) for line in text.splitlines() if line)
    env = dict(pair.split("=") for pair in lines["ENV"].split())
    project.write("chain.py", ENDLESS)
    refused = project.run(*json.loads(lines["CMD"]), env=env)
    assert refused.status == 2 and "NETWEIR_TOKEN" in refused.stderr

    env |= {"NETWEIR_TOKEN": TOKEN, "NETWEIR_BIND": "127.0.0.1", "NETWEIR_PORT": "0"}
    with project.start(*json.loads(lines["CMD"]), env=env, stderr=subprocess.STDOUT) as process:
        served = any(line.startswith("Project shop: chain") for line in process.stdout)
        process.terminate()
    assert served and process.returncode == 0 and (tmp_path / "data/netweir.db").exists()


class Front:
    """A client of nginx."""

    def __init__(self, port, authority):
        self.port, self.origin = port, f"https://localhost:{port}"
        self.context = ssl.create_default_context()
        authority.configure_trust(self.context)
        self.token = {"Authorization": f"Bearer {TOKEN}"}

    def call(self, method, path, body=None, headers=None):
        client = http.client.HTTPSConnection(
            "localhost", self.port, context=self.context, timeout=PATIENCE
        )
        client.request(method, path, body, self.token if headers is None else headers)
        response = client.getresponse()
        client.sock, sock = None, client.sock
        # The response keeps it open for as long as it is read.
        if sock:
            sock.close()
        return response

    def status(self, *args, **options):
        with self.call(*args, **options) as response:
            return response.status

    def socket(self, path, **options):
        url = f"wss://localhost:{self.port}{path}"
        return connect(url, ssl=self.context, additional_headers=self.token, **options)


@pytest.fixture
def front(serve, tmp_path):
    daemon = serve("--allow-deploy", env={"NETWEIR_TOKEN": TOKEN}, chain=ENDLESS)
    authority, folder = trustme.CA(), tmp_path / "nginx"
    folder.mkdir()
    issued = authority.issue_cert("localhost")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    issued.cert_chain_pems[0].write_to_path(folder / "chain.pem")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = block(
        "nginx",
        ours=(":6800", f":{daemon.port}"),
        port=("listen 443", f"listen 127.0.0.1:{port}"),
        keys=("/etc/ssl/netweir", folder),
    )
    with nginx(folder, config):
        yield Front(port, authority)


@pytest.mark.sqlite_only
def test_streams_pass_through_nginx_as_they_come(front, shop, gate):
    with front.call("POST", "/crawl", json.dumps({"spider": "chain"})) as response:
        job = f"/jobs/{json.load(response)['id']}"
    parse = f"/parse?spider=chain&url={shop.url}/page/1&depth=9"
    with (
        front.call("GET", f"{job}/items?follow=true") as items,
        front.call("GET", f"{job}/events") as events,
        front.socket(parse, origin=front.origin) as messages,
    ):
        assert json.loads(items.readline()) == {"path": "/page/1"}
        assert any(b"/page/1" in line for line in events)
        assert json.loads(messages.recv(PATIENCE))["data"] == {"path": "/page/1"}
        assert "/page/4" not in shop.paths
        gate.set()
        assert len(items.read().splitlines()) == 4 and b"finished" in events.read()
        assert [json.loads(message)["event"] for message in messages][-1] == "end"


@pytest.mark.sqlite_only
def test_the_token_and_the_origin_checks_hold_through_nginx(front, shop):
    assert front.status("GET", "/jobs", headers={}) == 401
    form = {"Content-Type": "application/x-www-form-urlencoded", "Origin": front.origin}
    with front.call("POST", "/ui/sign-in", f"token={TOKEN}", form) as signed_in:
        cookie = signed_in.headers["Set-Cookie"]
        assert signed_in.headers["Location"].startswith("/") and "; Secure" in cookie
    session, job = {"Cookie": cookie.partition(";")[0]}, json.dumps({"spider": "chain"})
    assert front.status("GET", "/ui/jobs", headers=session) == 200
    for origin, status in [(front.origin, 202), ("https://localhost", 403)]:
        assert front.status("POST", "/crawl", job, session | {"Origin": origin}) == status
    with pytest.raises(InvalidStatus, match="403"):
        front.socket(f"/parse?spider=chain&url={shop.url}/", origin="https://other.test")

    # Larger than nginx takes by default.
    egg = egg_of(shop, chain=ENDLESS, _filler=f"# {os.urandom(2 << 20).hex()}")
    fields = [(b'"project"', b"eggs"), (b'"version"', b"1"), (b'"egg"; filename="e"', egg)]
    part = b"--cut\r\nContent-Disposition: form-data; name=%s\r\n\r\n%s\r\n"
    body = b"".join(part % field for field in fields) + b"--cut--\r\n"
    headers = front.token | {"Content-Type": "multipart/form-data; boundary=cut"}
    with front.call("POST", "/addversion.json", body, headers) as deployed:
        assert json.load(deployed)["status"] == "ok"


def test_a_backup_of_a_live_service_restores_and_its_job_goes_on(serve, database, gate, tmp_path):
    def run(having):
        script = block("sh", having).replace("/var/lib/netweir", str(daemon.data))
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=daemon.env, check=True)

    backup, restore = ("pg_dump", "pg_restore") if database.is_postgres else ("sqlite3", "install")
    if not shutil.which(backup):
        pytest.skip(f"{backup} is not installed")
    daemon = serve(chain=ENDLESS)
    job = daemon.submit("chain")
    wait_until(lambda: len(daemon.items(job)) == 2)
    run(backup)
    assert (tmp_path / "netweir.backup").stat().st_mode & 0o077 == 0
    gate.set()
    later = daemon.crawl("chain")["id"]
    daemon.process.kill()
    daemon.process.wait()

    if database.is_postgres:
        daemon.env["NETWEIR_DB"] = database.fresh()
    run(restore)
    daemon.start()
    assert daemon.wait(job)["attempts"] == 2 and daemon.get(f"/jobs/{later}").status == 404
    assert daemon.items(job) == [{"path": f"/page/{n}"} for n in range(1, 6)]
    assert daemon.crawl("chain")["state"] == "finished"
