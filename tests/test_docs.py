"""The examples in the README and the docs work against the example shop, and links lead on."""

import csv
import functools
import os
import re
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.build import NETWEIR, ROOT

PAGES = ["spiders", "pipelines", "outcomes", "scrapy", "settings"]
PAGES += ["fulmar", "rates", "timed-requests"]
FILES = [ROOT / "README.md", *(ROOT / f"docs/{page}.md" for page in PAGES)]


def blocks(file, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", file.read_text(), re.M | re.S)


@pytest.fixture(scope="module")
def address():
    files = functools.partial(SimpleHTTPRequestHandler, directory=ROOT / "spiders-example/site")
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{file.stem}-{number}")
        for file in FILES
        for number, (_, code) in enumerate(blocks(file, "python"))
    ],
)
def test_each_example_runs_and_each_spider_gives_items(code, address, project, monkeypatch):
    code = code.replace("127.0.0.1:8000", address)
    monkeypatch.chdir(project.root)
    exec(code, {"__name__": "__main__"})
    if "netweir.Spider" in code or "(BaseSpider)" in code:
        env = {"VIRTUAL_ENV": sys.prefix}
        ran = project.run("crawl", project.write("example.py", code), env=env)
        assert ran.status == 0 and " 0 errors" in ran.stderr, ran.stderr
        assert ran.items and all(all(item.values()) for item in ran.items)


def test_the_tutorial_works_from_top_to_bottom(address, tmp_path, serve):
    env = os.environ | {"PATH": f"{NETWEIR.parent}:{os.environ['PATH']}"}
    shop, printed = tmp_path / "tutorial/shop", ""
    shop.parent.mkdir()
    for language, text in blocks(ROOT / "docs/tutorial.md", "python|sh"):
        code = text.replace("127.0.0.1:8000", address)
        if language == "python":
            (shop / "spiders/books.py").write_text(code)
            continue
        if "curl" in code:
            code = code.replace(":6800", f":{serve('--project', shop).port}")
        folder = shop if shop.exists() else shop.parent
        ran = subprocess.check_output(["sh", "-ec", code], cwd=folder, env=env, text=True)
        printed += ran
    assert len(list(csv.DictReader((shop / "books.csv").open()))) == 9
    for expected in [
        "£7.50",
        '"state":"finished"',
        "Dracula,6.99",
        '[{"title":"Emma","price":7.5}]',
    ]:
        assert expected in printed


def test_links_between_the_pages_lead_somewhere():
    for file in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", file.read_text()):
            target = file.parent / path if path else file
            assert target.exists(), f"{file.name} links to {path}"
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert not anchor or anchor in anchors, f"{file.name} links to {path}#{anchor}"
