"""Edits to a project while the service runs."""

import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.daemon import children, descendants, is_alive
from support.project import wait_until


def spider(value, name="books", top=""):
    return f"""\
import netweir, os
{top}
class Books(netweir.Spider):
    name = {name!r}
    allowed_domains = ["127.0.0.1"]
    settings = netweir.Settings(throttle=False, obey_robots=False)

    def parse(self, page):
        return {{"value": {value}}}

    def pid(self, page):
        return {{"value": os.getpid()}}

    def late(self, page):
        from lib import late
        return {{"value": late.VALUE}}

    def writes(self, page):
        os.makedirs("spiders/out", exist_ok=True)
        for name in ("items.jsonl", "spiders/seen.txt", "spiders/out/page.html", "script.py"):
            with open(name, "a") as file:
                file.write("# more\\n")
        return {{"value": os.getpid()}}
"""


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def replace(file, text):
    write(file.with_suffix(".tmp"), text)
    file.with_suffix(".tmp").replace(file)


def relink(link, target):
    link.with_name("..new").symlink_to(target)
    link.with_name("..new").replace(link)


@pytest.fixture
def folder(project):
    write(project.root / "spiders/books.py", spider(0))
    return project.root / "spiders"


@pytest.fixture
def start(serve, shop, folder):
    def start(path=folder.parent):
        daemon = serve("--project", f"shop={path}", "--realtime-workers", "1")

        def value(name="books", page="/page/1", **options):
            return daemon.parse(name, shop.url + page, **options).ok()["items"][0]["value"]

        daemon.value = value
        daemon.serves = lambda wanted, **how: wait_until(lambda: value(**how) == wanted, 10)
        daemon.names = lambda: [one["name"] for one in daemon.get("/spiders").ok()["spiders"]]
        daemon.errors = lambda: daemon.get("/spiders").ok()["errors"]
        daemon.errors()
        return daemon

    return start


def save_with_backup(file, text):
    file.replace(file.with_suffix(".py~"))
    write(file, text)


def write_slowly(file, text):
    with file.open("w") as opened:
        time.sleep(0.5)
        opened.write(text)


def replace_folder(file, text):
    shutil.rmtree(file.parent)
    write(file, text)


def replace_root(file, text):
    root = file.parents[1]
    write(root.with_name("next") / "spiders" / file.name, text)
    root.rename(root.with_name(f"old-{time.monotonic_ns()}"))
    root.with_name("next").rename(root)


@pytest.mark.parametrize(
    "save", [write, replace, save_with_backup, write_slowly, replace_folder, replace_root]
)
def test_every_save_is_served_and_no_call_is_dropped(start, folder, save):
    daemon, done = start(), threading.Event()

    def call_until_done():
        values = [daemon.value()]
        while not done.is_set():
            values.append(daemon.value())
        return values

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(call_until_done) for _ in range(2)]
        try:
            for value in (1, 2, 3):
                save(folder / "books.py", spider(value))
                daemon.serves(value)
        finally:
            done.set()
    assert all(caller.result() == sorted(caller.result()) for caller in callers)
    wait_until(lambda: len(descendants(daemon.process.pid)) == 2)


def test_each_swap_of_a_config_map_is_served(start, folder):
    def update(value):
        write(folder / f"..{value}/books.py", spider(value))
        relink(folder / "..data", f"..{value}")
        shutil.rmtree(folder / f"..{value - 1}", ignore_errors=True)

    update(0)
    relink(folder / "books.py", "..data/books.py")
    daemon = start()
    for value in (1, 2, 3):
        update(value)
        daemon.serves(value)


def test_a_link_to_the_current_release_and_a_linked_file_are_followed(start, tmp_path, folder):
    relink(tmp_path / "current", folder.parent)
    daemon = start(tmp_path / "current")
    write(tmp_path / "elsewhere/books.py", spider(1))
    (tmp_path / "v2/spiders").mkdir(parents=True)
    relink(tmp_path / "v2/spiders/books.py", "../../elsewhere/books.py")
    relink(tmp_path / "current", "v2")
    daemon.serves(1)
    replace(tmp_path / "elsewhere/books.py", spider("__file__"))
    daemon.serves(str(tmp_path / "v2/spiders/books.py"))


def test_new_and_deleted_files_and_helpers_in_new_folders_count(start, folder):
    daemon = start()
    write(folder / "lib/deep/helper.py", "VALUE = 1")
    write(folder / "news.py", spider("VALUE", "news", "from lib.deep.helper import VALUE"))
    wait_until(lambda: daemon.names() == ["books", "news"])
    write(folder / "lib/deep/helper.py", "VALUE = 2")
    daemon.serves(2, name="news")
    (folder / "books.py").unlink()
    wait_until(lambda: daemon.names() == ["news"])


def test_running_work_keeps_its_code_and_then_the_old_template_goes(start, folder, shop):
    write(folder / "lib/late.py", "VALUE = 'old'")
    write(folder / "books.py", spider("self.late(page)['value']"))
    go = threading.Event()
    shop["/held"] = lambda _: go.wait() and "<p>"
    daemon = start()
    job = daemon.submit("books", start_urls=[f"{shop.url}/held"])
    caller = daemon.send("GET", f"/parse?url={shop.url}/held")
    wait_until(lambda: len(shop.paths) == 2)
    old = descendants(daemon.process.pid)
    shutil.rmtree(folder / "lib")
    write(folder / "books.py", spider(1))
    daemon.serves(1)
    go.set()
    assert daemon.receive(caller).ok()["items"] == [{"value": "old"}]
    assert daemon.items(daemon.wait(job)["id"]) == [{"value": "old"}]
    wait_until(lambda: not any(map(is_alive, old)))


def test_an_old_worker_runs_its_exit_hooks_without_waiting_for_old_jobs(start, folder, shop):
    write(folder / "books.py", spider(0, top="import atexit; atexit.register(print, 'goodbye')"))
    daemon = start()
    worker = daemon.value(callback="pid")
    job = daemon.submit("books", start_urls=[f"{shop.url}/stall"])
    wait_until(lambda: "/stall" in shop.paths)
    write(folder / "books.py", spider(1))
    wait_until(lambda: not is_alive(worker) and "goodbye" in daemon.output)
    assert daemon.job(job)["state"] == "running"


def test_an_edit_that_lifts_max_jobs_starts_the_jobs_that_waited(start, folder, shop):
    write(folder / "books.py", spider(0).replace("throttle=False", "max_jobs=1"))
    daemon = start()
    daemon.submit("books", start_urls=[f"{shop.url}/stall"])
    waiting = daemon.submit("books", start_urls=[f"{shop.url}/page/1"])
    wait_until(lambda: shop.paths)
    write(folder / "books.py", spider(1))
    assert daemon.items(daemon.wait(waiting)["id"]) == [{"value": 1}]


def test_what_workers_write_and_a_save_that_changes_nothing_cause_no_reload(start, folder):
    daemon = start()
    worker = daemon.value(callback="writes")
    replace(folder / "books.py", spider(0))
    time.sleep(1.5)
    assert daemon.value(callback="writes") == worker and "reloaded" not in daemon.output


@pytest.mark.parametrize(
    ("top", "cause"),
    [
        ("def broken(:", "books.py, line 2: SyntaxError"),
        ("import helper", "helper.py, line 1: ZeroDivisionError"),
        ("os._exit(4)", "status 4"),
    ],
)
def test_a_broken_edit_keeps_the_last_good_spider_and_shows_why(start, folder, shop, top, cause):
    daemon = start()
    write(folder / "helper.py", "__import__('os') and 1 / 0")
    write(folder / "books.py", spider(1, top=top))
    for value in (1, 2):
        write(folder / "news.py", spider(value, "news"))
        wait_until(lambda: "news" in daemon.names())
        daemon.serves(value, name="news")
    errors = wait_until(lambda: [e for e in daemon.errors() if e["file"] == "spiders/books.py"])
    assert cause in errors[0]["message"]
    assert daemon.value() == 0
    job = daemon.crawl("books", start_urls=[f"{shop.url}/page/1"])
    assert daemon.items(job["id"]) == [{"value": 0}]
    wait_until(lambda: len(children(daemon.process.pid)) == 2)

    (folder / "helper.py").unlink()
    write(folder / "books.py", spider(3))
    daemon.serves(3)
    wait_until(lambda: not daemon.errors() and len(children(daemon.process.pid)) == 1)


def test_a_file_that_hangs_as_it_loads_holds_up_no_other(start, folder):
    daemon = start()
    write(folder / "a_hangs.py", "import time; time.sleep(600)")
    # Enough in a row for loading itself to come under suspicion.
    for value in range(1, 9):
        write(folder / "books.py", spider(value))
        daemon.serves(value)
    (folder / "a_hangs.py").unlink()
    wait_until(lambda: len(descendants(daemon.process.pid)) == 1, 10)


def test_a_copy_that_takes_a_spiders_name_is_an_error_and_the_spider_stays(start, folder):
    daemon = start()
    write(folder / "copy.py", spider(1))
    (error,) = wait_until(daemon.errors)
    assert "books.py" in error["message"] and "copy.py" in error["message"]
    assert daemon.value() == 0
    (folder / "books.py").unlink()
    daemon.serves(1)


def test_a_folder_that_has_gone_is_an_error_and_its_spiders_stay(start, folder):
    daemon = start()
    folder.rename(folder.with_name("away"))
    (error,) = wait_until(daemon.errors)
    assert error["file"] == "spiders" and "cannot read" in error["message"]
    assert daemon.value() == 0
    write(folder / "books.py", spider(1))
    daemon.serves(1)
    assert daemon.errors() == []


def test_a_dead_template_is_replaced_unasked_and_its_calls_go_on(start, shop):
    go = threading.Event()
    shop["/held"] = lambda _: go.wait() and "<p>"
    daemon = start()
    (first,) = children(daemon.process.pid)
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: "template was replaced" in daemon.output)
    caller = daemon.send("GET", f"/parse?url={shop.url}/held")
    wait_until(lambda: shop.paths)
    family = descendants(daemon.process.pid)
    os.kill(family[0], signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, family)))
    go.set()
    assert daemon.receive(caller).ok()["items"] == [{"value": 0}]


@pytest.mark.timeout(300)
def test_descriptors_threads_and_mappings_stay_flat_over_calls_and_reloads(start, folder):
    daemon = start()

    def held_after(values):
        for value in values:
            replace(folder / "books.py", spider(value))
            daemon.serves(value)
            for _ in range(100):
                daemon.value()
        wait_until(lambda: len(descendants(daemon.process.pid)) == 2)
        family = [daemon.process.pid, *descendants(daemon.process.pid)]
        with open(f"/proc/{family[0]}/maps") as maps:
            slates = maps.read().count("netweir-slate")
        listed = [f"/proc/{pid}/{kind}" for pid in family for kind in ("fd", "task")]
        return slates + sum(len(os.listdir(path)) for path in listed)

    before = held_after([1])
    assert held_after(range(2, 12)) <= before + 5
    for _ in range(2000):
        daemon.value()
    assert held_after([]) <= before + 5


@pytest.mark.parametrize(
    ("name", "said"),
    [("'made.py'", "rewrites spiders/made.py"), ("f'made_{os.urandom(8).hex()}.py'", "adds")],
)
def test_an_import_that_writes_new_code_each_time_comes_to_rest(start, folder, name, said):
    top = f"with open('spiders/' + {name}, 'w') as it: it.write(f'A = {{os.urandom(8)}}')"
    replace(folder / "writer.py", spider(0, "writer", top))
    daemon = start()
    [error] = wait_until(daemon.errors, 90)
    assert said in error["message"] and daemon.names() == ["books", "writer"]
    reloads = daemon.output.count("reloaded")
    replace(folder / "books.py", spider(1))
    wait_until(lambda: daemon.value() == 1, 60)
    assert daemon.output.count("reloaded") == reloads + 1 and daemon.errors() == [error]
    # It comes while the service is trying whether the import still writes.
    replace(folder / "news.py", spider(0, "news"))
    wait_until(lambda: "news" in daemon.names(), 60)
    replace(folder / "writer.py", spider(2, "writer"))
    wait_until(lambda: not daemon.errors(), 60)
    wait_until(lambda: daemon.value("writer") == 2, 60)


def test_many_quick_edits_are_not_taken_for_an_imports(start, folder):
    daemon = start()
    for value in range(1, 15):
        replace(folder / "books.py", spider(value))
        wait_until(lambda: daemon.value() == value, 60)  # noqa: B023
    assert not daemon.errors() and "an import" not in daemon.output
