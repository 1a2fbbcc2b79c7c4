"""`checkpoint=DIR`: the same command goes on where it was stopped."""

import csv
import json
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.build import MODULE_PATH
from support.project import wait_until
from support.site import Reply

PAGES = 12
ALL = list(range(PAGES))

SPIDERS = f"""
    import sys

    class Pipeline:
        def process_item(self, item, spider):
            return item

        def close_spider(self, spider):
            print("pipeline closed", file=sys.stderr)

    class Chain(netweir.Spider):
        name = "chain"
        start_urls = [SITE + "/0"]
        settings = netweir.Settings(throttle=False, obey_robots=False, checkpoint="saved")
        pipelines = [Pipeline]

        def parse(self, page):
            n = self.state["n"] = self.state.get("n", -1) + 1
            yield {{"n": n}}
            if n + 1 < {PAGES}:
                yield page.follow(str(n + 1))

        def closed(self, reason):
            print("spider closed by", reason, self.resumed, file=sys.stderr)

    class Other(Chain):
        name = "other"

    if __name__ == "__main__":
        print(Chain(shelf=sys.argv[1]).run("items.jsonl")["pages"])
"""


@pytest.fixture(autouse=True)
def gate(project, site):
    """Until it is set, `/5` is not answered."""
    gate = threading.Event()
    project.write("chain.py", SPIDERS)
    site["*"] = "page"
    site["/0"] = Reply("page", headers={"Set-Cookie": "visit=1"})
    site["/5"] = lambda _: gate.wait() and "page"
    yield gate
    gate.set()


def halfway(project, process):
    """Waits until the first five pages are in the checkpoint, which `progress.jsonl` follows."""
    wait_until(lambda: "/5" in project.site.paths)
    progress = project.root / "progress.jsonl"
    wait_until(lambda: progress.exists() and progress.read_text().count("\n") == 5)
    return process


def stopped(project, how, *args):
    with project.start("crawl", "chain", "-O", "progress.jsonl", *args) as process:
        halfway(project, process).send_signal(how)
        stderr = process.communicate(timeout=30)[1]
    return process.returncode, stderr


def numbers(file):
    text = file.read_text()
    read = {
        ".jsonl": lambda: [json.loads(line)["n"] for line in text.splitlines()],
        ".json": lambda: [item["n"] for item in json.loads(text)],
        ".csv": lambda: [int(row["n"]) for row in csv.DictReader(text.splitlines())],
        ".xml": lambda: [int(n.text) for n in ElementTree.fromstring(text).iter("n")],
    }
    return read[file.suffix]()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_every_output_has_each_item_once_after_a_resume(project, site, gate, how):
    names = ["new.json", "new.csv", "new.xml", "old.jsonl"]
    (project.root / "old.jsonl").write_text('{"n":0}')
    flags = [part for name in names for part in ("-o", name)]
    status, stderr = stopped(project, how, *flags)
    if how != signal.SIGKILL:
        assert status == 130
        assert "pipeline closed" in stderr and "spider closed by" not in stderr
        assert "run the same command again" in stderr
    gate.set()
    ran = project.run("crawl", "chain", "-O", "progress.jsonl", *flags)
    assert ran.status == 0, ran.stderr
    assert "spider closed by finished True" in ran.stderr and f"{PAGES} pages" in ran.stderr
    for name in ["progress.jsonl", *names[:3]]:
        assert numbers(project.root / name) == ALL
    assert numbers(project.root / "old.jsonl") == [0, *ALL]
    assert site.paths.count("/4") == 1
    assert site.visits[-1].headers["Cookie"] == "visit=1"
    left = {path.name for path in project.root.rglob("*") if path.is_file()}
    assert left == {"chain.py", ".gitignore", "progress.jsonl", *names}


def test_a_resume_keeps_the_lines_of_others_and_mends_its_own(project, gate):
    stopped(project, signal.SIGKILL, "-o", "all.jsonl")
    file = project.root / "all.jsonl"
    own = file.read_text().splitlines(keepends=True)
    file.write_text("".join([*own[:2], '{"n":-1}\n', own[2], own[3][:4]]))
    gate.set()
    assert project.run("crawl", "chain", "-o", "all.jsonl").status == 0
    assert numbers(file) == [0, 1, -1, *ALL[2:]]


def test_limits_count_across_attempts_and_a_finished_crawl_starts_afresh(project, site, gate):
    stopped(project, signal.SIGINT)
    gate.set()
    elsewhere = project.root / "spiders"
    assert project.run("crawl", "chain", "-s", "max_items=7", cwd=elsewhere).values("n") == ALL[:7]
    assert site.paths.count("/0") == 1
    assert project.run("crawl", "chain").values("n") == ALL
    assert site.paths.count("/0") == 2


def test_a_checkpoint_serves_one_crawl_and_one_process(project, site, gate):
    def refusal(*args):
        ran = project.run("crawl", *args)
        assert ran.status == 2
        return ran.stderr

    with project.start("crawl", "chain", "-O", "progress.jsonl") as process:
        halfway(project, process)
        assert "another crawl is using the checkpoint" in refusal("chain")
        process.kill()
    assert "unfinished crawl of spider chain" in refusal("other")
    assert "unfinished crawl with other arguments" in refusal("chain", "-a", "shelf=2")
    project.write("chain.py", SPIDERS.replace("[Pipeline]", "[lambda: 1 / 0]; rules = [1]"))
    assert project.run("crawl", "chain").status != 0
    project.write("chain.py", SPIDERS)
    gate.set()
    assert project.run("crawl", "chain").values("n") == ALL
    assert site.paths.count("/0") == 1


def test_a_script_goes_on_too(project, site, gate, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(MODULE_PATH))
    command, items = [sys.executable, "spiders/chain.py"], project.root / "items.jsonl"
    with subprocess.Popen([*command, "a"], cwd=project.root) as process:
        wait_until(lambda: items.exists() and items.read_text().count("\n") == 5)
        process.kill()
    gate.set()
    other, same = (
        subprocess.run(
            [*command, shelf], cwd=project.root, capture_output=True, text=True, check=False
        )
        for shelf in "ba"
    )
    assert "with other arguments" in other.stderr
    assert same.stdout == f"{PAGES}\n", same.stderr
    assert numbers(items) == ALL and site.paths.count("/0") == 1


def test_the_service_ignores_a_checkpoint(serve, project, site, gate):
    gate.set()
    daemon = serve(chain=SPIDERS)
    assert daemon.crawl("chain")["stats"]["items"] == PAGES
    daemon.parse("chain", site.url + "/0").ok()
    assert not (project.root / "saved").exists()


def test_the_manuals_example_runs(project, site):
    text = (Path(__file__).parent.parent / "docs/resuming.md").read_text()
    (source,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    (command,) = re.findall(r"```sh\nnetweir (.*?)\n```", text)
    project.write("books.py", source.replace("https://shop.example", site.url))
    ran = project.run(*command.split())
    assert ran.status == 0, ran.stderr
    assert (project.root / "seen.txt").read_text() == f"{site.url}/\n"
    assert (project.root / "books.csv").read_text().split() == ["url,number", f"{site.url}/,1"]
