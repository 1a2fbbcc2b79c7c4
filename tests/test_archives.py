"""WARC and HAR files, read back by warcio and as JSON."""

import base64
import gzip
import json
import resource
import signal
import subprocess
import sys
import zlib

import brotli
import pytest
from support.chain import ENDLESS
from support.fetching import raw, refusing_socket, spider
from support.project import wait_until
from support.site import Reply, redirect
from support.tls import secure_site
from warcio.archiveiterator import ArchiveIterator

BINARY = bytes(range(256)) * 400
FILES = {"warc": "out/a.warc.gz", "har": "out/a.har"}
FLAGS = ["-s", "warc=out/a.warc.gz", "-s", "har=out/a.har", "-s", "throttle=false"]


def records(path, kind):
    """Each record of the kind, with its `body`, once every digest in the file has been checked."""
    found = []
    with open(path, "rb") as file:
        for record in ArchiveIterator(file, check_digests="raise"):
            record.body = record.content_stream().read()
            record.raw_stream.read()
            assert record.digest_checker.passed
            record.url = record.rec_headers["WARC-Target-URI"]
            found += [record] if record.rec_type == kind else []
    return found


def entries(path):
    log = json.loads(path.read_text())["log"]
    assert (log["version"], log["creator"]["name"]) == ("1.2", "netweir")
    return log["entries"]


def body_of(entry):
    content = entry["response"]["content"]
    return base64.b64decode(content["text"]) if "encoding" in content else content["text"].encode()


def urls(root, warc=FILES["warc"], har=FILES["har"]):
    """The URLs that both files hold."""
    archived = sorted(record.url for record in records(root / warc, "response"))
    assert archived == sorted(entry["request"]["url"] for entry in entries(root / har))
    return archived


@pytest.fixture
def archived(crawl):
    defaults = FILES | {"obey_robots": False}
    return lambda source, *args, **options: crawl(source, *args, **defaults | options)


@pytest.mark.parametrize("warc", ["a.warc", "a.warc.gz"])
def test_every_exchange_comes_back_as_it_was(site, archived, project, warc):
    zipped = gzip.compress("zipped é".encode())
    head = b"HTTP/1.1 200 Fine\r\nTransfer-Encoding: chunked\r\nContent-Encoding: gzip\r\n\r\n"
    chunks = [b"%x\r\n%s\r\n" % (len(part), part) for part in (zipped[:9], zipped[9:], b"")]
    site["/chunked"], site["/moved"] = raw(head, *chunks), redirect("/flaky")
    site["/flaky"] = [Reply("later", 503), Reply(BINARY, content_type="image/png")]
    post = {"url": f"{site.url}/moved?q=a+b#part", "method": "POST", "body": "page=2"}
    archived(spider(f"{site.url}/chunked", post), warc=warc, obey_robots=True, concurrency=1)
    wanted = [
        ("/robots.txt", 404, b"<h1>Not found</h1>"),
        ("/chunked", 200, "zipped é".encode()),
        ("/moved?q=a+b", 302, b""),
        ("/flaky", 503, b"later"),
        ("/flaky", 200, BINARY),
    ]
    wanted = [(site.url + path, status, body) for path, status, body in wanted]

    warc = project.root / warc
    responses, requests = records(warc, "response"), records(warc, "request")
    assert [(r.url, int(r.http_headers.get_statuscode()), r.body) for r in responses] == wanted
    assert responses[1].http_headers.statusline == "200 Fine"
    for request, response, visit in zip(requests, responses, site.visits, strict=True):
        assert request.rec_headers["WARC-Concurrent-To"] == response.rec_headers["WARC-Record-ID"]
        sent = {name.lower(): value for name, value in visit.headers.items()}
        assert (dict(request.http_headers.headers), request.body) == (sent, visit.body)
    check = [sys.executable, "-m", "warcio.cli", "check", "-v", warc]
    assert subprocess.check_output(check, text=True).count("digest pass") == 11
    rest, members = warc.read_bytes(), []
    while warc.suffix == ".gz" and rest:
        members.append((member := zlib.decompressobj(31)).decompress(rest))
        rest = member.unused_data
    assert len(members) in (0, 11) and zipped in b"".join(members) + rest

    har = entries(project.root / FILES["har"])
    assert [(e["request"]["url"], e["response"]["status"], body_of(e)) for e in har] == wanted
    assert har[2]["request"]["postData"]["text"] == "page=2"
    assert har[2]["request"]["queryString"] == [{"name": "q", "value": "a b"}]
    assert har[2]["response"]["redirectURL"] == "/flaky"


def test_a_body_stays_in_its_coding(site, archived, project):
    packed = brotli.compress(b"packed")
    site["/"] = Reply(packed, headers={"Content-Encoding": "br"})
    archived(spider(site.url))
    assert packed in gzip.decompress((project.root / FILES["warc"]).read_bytes())
    assert body_of(entries(project.root / FILES["har"])[0]) == b"packed"


def test_http2_is_archived(archived, project, tmp_path):
    with secure_site(tmp_path) as secure:
        (text,) = archived(spider(secure.url), env=secure.trust).values("text")
    (record,) = records(project.root / FILES["warc"], "response")
    assert text.startswith("HTTP/2") and record.body.decode() == text
    assert record.rec_headers["WARC-Protocol"] == "h2"


def test_failed_downloads_are_marked(site, archived, project):
    site["/"] = raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart")
    with refusing_socket() as held:
        dead = f"http://127.0.0.1:{held.getsockname()[1]}/"
        archived(spider(site.url, dead), retries=0, status=1)
    (record,) = records(project.root / FILES["warc"], "response")
    assert (record.body, record.rec_headers["WARC-Truncated"]) == (b"part", "disconnect")
    responses = [entry["response"] for entry in entries(project.root / FILES["har"])]
    assert sorted(each["status"] for each in responses if each["_error"]) == [0, 200]


def test_credentials_are_left_out_and_pages_are_whole(site, archived, project):
    secret = "hush/ é&1"
    headers = {"Set-Cookie": "sid=hush2", "X-Auth-Token": "hush3"}
    site["*"] = Reply("a page with a password: whole", headers=headers)
    site["/go"] = redirect("/there?token=hush4")
    requests = [
        {"url": f"{site.url}/a", "auth": ("ann", "hush5"), "cookies": {"id": "hush6"}},
        {"url": f"{site.url}/b/{secret}", "params": {"q": secret}, "headers": {"X-Note": "a"}},
        {"url": f"{site.url}/c", "method": "POST", "data": {"password": "hush7"}},
        {"url": f"{site.url}/d", "method": "POST", "json": {"q": secret}},
        f"http://ann:hush8@127.0.0.1:{site.port}/go",
    ]
    archived(spider(*requests), "-a", f"api_key={secret}", headers='{"X-Api-Key": "hush9"}')
    warc, har = (project.root / name for name in FILES.values())
    for content in (gzip.decompress(warc.read_bytes()), har.read_bytes()):
        assert b"hush" not in content and b"Basic" not in content
        assert content.count(b"a page with a password: whole") == 5
    assert len(urls(project.root)) == 6
    assert not any(path.stat().st_mode & 0o077 for path in (warc, har))


@pytest.mark.parametrize("method", ["get", "post"])
def test_a_forms_password_is_left_out_whatever_its_name(site, archived, project, method):
    site["/"] = f"<form method={method} action=/in><input type=password name=f2></form>"
    source = """
    class Enter(netweir.Spider):
        start_urls = [SITE]

        def parse(self, page):
            yield {} if "/in" in page.url else page.form().request({"f2": "hush"})
    """
    archived(source, warc="a.warc")
    assert "hush" in site.visits[-1].path + site.visits[-1].body.decode()
    assert len(urls(project.root, "a.warc")) == 2
    for name in ("a.warc", FILES["har"]):
        assert b"hush" not in (project.root / name).read_bytes()


def test_an_empty_crawl_leaves_valid_files(archived, project):
    archived(spider(), status=1)
    assert urls(project.root) == [] and records(project.root / FILES["warc"], "warcinfo")


def test_an_interrupted_crawl_leaves_valid_files(shop, project):
    project.write("chain.py", ENDLESS)
    with project.start("crawl", "chain", *FLAGS) as process:
        wait_until(lambda: len(shop.paths) > 20)
        process.send_signal(signal.SIGINT)
        items = process.communicate()[0].splitlines()
    archived = {record.url for record in records(project.root / FILES["warc"], "response")}
    har = {entry["request"]["url"] for entry in entries(project.root / FILES["har"])}
    assert items and {shop.url + json.loads(item)["path"] for item in items} <= archived & har


def test_crawls_at_once_and_later_ones_share_a_file(shop, project):
    project.write("chain.py", ENDLESS)
    command = ["crawl", "chain", *FLAGS, "-s", "max_pages=40"]
    for process in [project.start(*command) for _ in range(3)]:
        process.communicate()
    assert project.run(*command).status == 0
    assert urls(project.root) == sorted([f"{shop.url}/page/{n}" for n in range(1, 41)] * 4)
    assert len(records(project.root / FILES["warc"], "warcinfo")) == 4


@pytest.mark.parametrize("warc", ["a.warc", "a.warc.gz"])
@pytest.mark.parametrize("cut", [1, 5, 300, 700, 2000])
def test_half_a_record_from_a_killed_crawl_is_cut_off(site, archived, project, warc, cut):
    site["*"] = BINARY
    archived(spider(f"{site.url}/a", f"{site.url}/b"), warc=warc, concurrency=1)
    for path in (project.root / warc, project.root / FILES["har"]):
        path.write_bytes(path.read_bytes()[:-cut])
    archived(spider(f"{site.url}/c"), warc=warc)
    in_warc = [record.url[-1] for record in records(project.root / warc, "response")]
    in_har = [entry["request"]["url"][-1] for entry in entries(project.root / FILES["har"])]
    assert "".join(in_warc) in ("abc", "ac") and "".join(in_har) == ("abc" if cut <= 5 else "ac")


@pytest.mark.parametrize("setting", FILES)
def test_a_file_of_another_kind_is_left_alone(site, crawl, project, setting):
    (project.root / "notes").write_text("mine")
    ran = crawl(spider(site.url), status=1, **{setting: "notes"})
    assert f"cannot write the {setting} file" in ran.stderr and not site.visits
    assert (project.root / "notes").read_text() == "mine"


@pytest.mark.parametrize(("setting", "name"), [("warc", "a.warc"), ("har", "a.har")])
def test_a_full_disk_fails_the_crawl_and_leaves_a_valid_file(shop, project, setting, name):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    project.write("chain.py", ENDLESS)
    ran = project.run("crawl", "chain", "-s", f"{setting}={name}", preexec_fn=limit)
    assert ran.status == 1 and f"cannot write the {setting} file" in ran.stderr
    path = project.root / name
    assert (
        len(entries(path) if setting == "har" else records(path, "request")) == len(ran.items) > 3
    )


def test_a_callers_files_stay_in_the_projects_folder(serve, shop, tmp_path):
    daemon = serve(chain=ENDLESS)
    folder = daemon.data / "projects/shop"
    assert daemon.crawl("chain", settings=FILES | {"max_pages": 1})["state"] == "finished"
    daemon.parse("chain", f"{shop.url}/b", settings=FILES).ok()
    assert urls(folder) == [f"{shop.url}/b", f"{shop.url}/page/1"]

    outside = tmp_path / "outside"
    outside.mkdir()
    for name in ("../a.har", "out/../../a.har", f"{outside}/a.har", "a.py"):
        body = {"spider": "chain", "settings": {"har": name}}
        assert "relative path" in daemon.post("/crawl", body).problem(400)
    (folder / "link").symlink_to(outside)
    (folder / "link.har").symlink_to(outside / "a.har")
    for name in ("link/deeper/a.har", "link.har"):
        assert "behind a link" in daemon.crawl("chain", settings={"har": name})["error"]
    assert not list(outside.iterdir())


def test_a_resumed_job_adds_to_its_files(serve, shop):
    daemon = serve(chain=ENDLESS)
    job = daemon.submit("chain", settings=FILES | {"max_pages": 60, "min_delay": 0.02})
    wait_until(lambda: len(shop.paths) > 20)
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert daemon.wait(job)["attempts"] == 2
    folder, wanted = (
        daemon.data / "projects/shop",
        {shop.url + item["path"] for item in daemon.items(job)},
    )
    assert {record.url for record in records(folder / FILES["warc"], "response")} == wanted
    assert {entry["request"]["url"] for entry in entries(folder / FILES["har"])} == wanted
    assert len(wanted) == 60


FAILING_SYNC = """
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int fdatasync(int file) {
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/out/a."))
        return errno = EIO, -1;
    return syscall(SYS_fdatasync, file);
}
"""


def test_a_crawl_counts_for_nothing_until_its_archives_are_on_the_disk(
    serve, project, shop, tmp_path
):
    library = tmp_path / "failing.so"
    command = ["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"]
    subprocess.run(command, input=FAILING_SYNC, text=True, check=True)
    env = {"LD_PRELOAD": str(library)}
    # It has no end, so only a sync for its journal's sake can stop it.
    job = serve(chain=ENDLESS, env=env).crawl("chain", settings={"warc": FILES["warc"]})
    assert (job["state"], job["finish_reason"]) == ("failed", "archive_failed")
    ran = project.run("crawl", "chain", "-s", "har=out/a.har", "-s", "max_pages=1", env=env)
    assert ran.status == 1 and "cannot write the har file" in ran.stderr
