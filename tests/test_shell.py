"""`netweir fetch` and `netweir shell`."""

import os
import pty
import subprocess

import pytest
from support.site import Reply, redirect

SPIDER = """
    class Mark:
        def process_request(self, request, spider):
            request.headers["X-Mark"] = "yes"

    class Books(netweir.Spider):
        name = "books"
        allowed_domains = [SITE]
        start_urls = [SITE + "/never"]
        settings = netweir.Settings(user_agent="books")
        middlewares = [Mark]

        def closed(self, reason):
            open("closed", "w").close()
"""


def test_fetch_prints_the_body_byte_for_byte(project, site, tmp_path):
    site["/a"] = Reply(b"caf\xe9\x00\x1b\r\n", content_type="application/octet-stream")
    with open(tmp_path / "out", "wb") as out:
        assert project.run("fetch", f"{site.url}/a", stdout=out, cwd=tmp_path).status == 0
    assert (tmp_path / "out").read_bytes() == b"caf\xe9\x00\x1b\r\n"


def test_a_page_cannot_drive_the_terminal(project, site):
    site["/"] = "a\x1b[2Jb"
    for command in (["fetch"], ["shell", "-c", "page.text"]):
        ours, theirs = pty.openpty()
        assert project.run(*command, site.url, stdout=theirs).status == 0
        assert os.read(ours, 100).strip() == b"a\\u{1b}[2Jb"
        os.close(ours), os.close(theirs)


def test_fetch_uses_the_covering_spider_but_runs_none_of_its_callbacks(project, shop):
    project.write("books.py", SPIDER)
    assert project.run("fetch", f"{shop.url}/a").stdout == "<h1>/a</h1>"
    [visit] = shop.visits_to("/a")
    assert (visit.headers["User-Agent"], visit.headers["X-Mark"]) == ("books", "yes")
    assert shop.paths == ["/a"] and not (project.root / "closed").exists()


def test_fetch_shows_headers_and_can_stop_at_a_redirect(project, shop):
    shop["/old"] = redirect("/new")
    assert project.run("fetch", f"127.0.0.1:{shop.port}/old").stdout == "<h1>/new</h1>"
    lines = project.run("fetch", "--headers", "--no-redirect", f"{shop.url}/old").stdout
    assert lines.startswith("< 302\n") and "< location: /new\n" in lines


def test_a_block_or_a_ban_fails_fetch(project, site):
    site["/robots.txt"] = Reply("User-agent: *\nDisallow: /private", content_type="text/plain")
    site["/blocked"] = Reply("go away", 401)
    blocked = project.run("fetch", f"{site.url}/blocked")
    assert (blocked.status, blocked.stdout) == (1, "go away")
    banned = project.run("fetch", "--nolog", f"{site.url}/private")
    assert banned.status == 1 and "robots.txt" in banned.stderr
    assert banned.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        ("page.css('h1::text').get()", "/a\n"),
        ("page.css('h2::text').get()", "None\n"),
        ("x = response.status; print(x)", "200\n"),
        ("fetch(page.urljoin('/b')); response.text, request.method", "('<h1>/b</h1>', 'GET')\n"),
        ("fetch(netweir.Request(page.url, json={})); request.method", "POST\n"),
        ("spider.name, settings.user_agent", "('books', 'books')\n"),
    ],
)
def test_code_runs_on_the_loaded_page(project, shop, code, printed):
    project.write("books.py", SPIDER)
    ran = project.run("shell", f"{shop.url}/a", "-c", code)
    assert (ran.status, ran.stdout) == (0, printed), ran.stderr


def test_the_prompt_survives_errors_and_keeps_cookies_between_pages(project, shop):
    shop["/in"] = Reply(headers={"Set-Cookie": "who=me"})
    shop["/me"] = lambda visit: visit.headers.get("Cookie", "nobody")
    typed = f"page\nfetch('{shop.url}/in')\n1 / 0\nfetch('{shop.url}/a')\n"
    with project.start("shell", stdin=subprocess.PIPE) as shell:
        stdout, stderr = shell.communicate(f"{typed}fetch('{shop.url}/me')\npage.text\n", 60)
    assert shell.returncode == 0 and "ZeroDivisionError" in stderr
    assert "'who=me'" in stdout


@pytest.mark.parametrize("spelling", ["saved.html", "./saved.html", "file://{root}/saved.html"])
def test_a_local_file_is_a_page(project, spelling):
    (project.root / "saved.html").write_bytes(b"<meta charset=latin1><h1>caf\xe9</h1>")
    target = spelling.format(root=project.root)
    assert project.run("shell", target, "-c", "page.css('h1::text').get()").stdout == "café\n"


def test_a_shell_that_cannot_do_its_work_says_why_in_one_line(project, shop):
    for args, status, message in [
        (["./missing.html"], 2, "cannot read"),
        ([shop.url, "-c", "1 / 0"], 1, "ZeroDivisionError"),
        ([shop.url, "--spider", "nobody"], 2, "no spider is named"),
    ]:
        ran = project.run("shell", *args)
        [line] = ran.stderr.splitlines()
        assert ran.status == status and message in line


@pytest.mark.parametrize("command", ["shell", "fetch"])
def test_an_exception_in_the_constructor_is_named_once(project, shop, command):
    project.write("books.py", SPIDER + "        def __init__(self): raise ValueError('no key')")
    ran = project.run(command, shop.url)
    assert ran.status == 1
    assert ran.stderr.splitlines()[-1] == "netweir: books.py, line 16: ValueError: no key"
