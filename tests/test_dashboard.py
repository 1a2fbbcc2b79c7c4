"""The dashboard's views of jobs, spiders and schedules, in a real browser."""

import csv
import json
import re
import subprocess
import threading

from playwright.sync_api import expect
from support.dashboard import follow, press
from support.site import Reply

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"

BOOKS = """
    class Books(netweir.Spider):
        '''Books, by the dozen.'''
        name = "books"
        start_urls = [SITE + "/shelf"]
        settings = netweir.Settings(throttle=False, retries=0)
        count, priced, password, title = 3, 1000, "", "Emma"

        def parse(self, page):
            '''
            @url %s/shelf
            @returns items 1
            '''
            self.logger.warning("reading %%s", self.title)
            for n in range(int(self.count) if page.css("h1") else 0):
                price = n if n < int(self.priced) else None
                yield {"title": self.title, "price": price, "letters": len(self.password)}
"""

ENDLESS = """
    class Endless(netweir.Spider):
        name = "endless"
        start_urls = [SITE + "/page/1"]
        settings = netweir.Settings(throttle=False, min_delay=0.1)

        def parse(self, page):
            self.logger.info("at %s", page.url)
            yield {"url": page.url}
            yield from page.follow_all(page.css("a::attr(href)").getall())
"""

CLUMSY = f"""
    class Clumsy(netweir.Spider):
        name = "clumsy"
        start_urls = [SITE + "/a", SITE + "/b", SITE + "/gone"]
        settings = netweir.Settings(throttle=False)

        def parse(self, page):
            raise ValueError({MARKUP!r})
"""


def state(tab):
    return tab.locator("h1 .state")


def test_from_an_empty_project_to_a_finished_job(serve, project, site, visitor, tmp_path):
    daemon = serve("--project", project.root)
    tab = visitor.open(daemon)
    expect(tab.locator("#welcome")).to_contain_text("netweir genspider")

    project.write("books.py", "def broken(:")
    expect(tab.locator("#broken")).to_contain_text(
        re.compile("spiders/books.py.*SyntaxError", re.S)
    )
    project.write("books.py", BOOKS % site.url)
    expect(tab.locator("#broken")).to_have_count(0)
    command = tab.locator("#welcome pre").filter(has_text="curl").inner_text()

    follow(tab, "Start books")
    tab.get_by_label("Arguments").fill("count")
    press(tab, "Start the job")
    expect(tab.locator("#start [role=alert]")).to_contain_text("as name=value")
    tab.get_by_label("Arguments").fill(f" count = 120\n\ntitle={MARKUP}\n")
    tab.get_by_text("Settings, start URLs and priority").click()
    tab.get_by_label("Settings").fill("max_itemz=110")
    visitor.allow("status of 400")
    press(tab, "Start the job")
    expect(tab.locator("#start [role=alert]")).to_contain_text('did you mean "max_items"')
    tab.get_by_label("Settings").fill("max_items=110\nobey_robots=False")
    press(tab, "Start the job")
    expect(state(tab)).to_have_text("finished")
    expect(tab.locator(".chart strong")).to_have_text(["1", "110", "0"])
    expect(tab.locator("#statuses .bar")).to_have_text("2001")

    follow(tab, "Items")
    expect(tab.locator("#items th")).to_have_text(["#", "title", "price", "letters"])
    expect(tab.locator("#items tbody tr").first.locator("td")).to_have_text(["1", MARKUP, "0", "0"])
    follow(tab, "Last")
    expect(tab.locator("#items h2")).to_contain_text("Items 61 to 110")
    saved = {}
    for link in tab.locator(".downloads a").all():
        with tab.expect_download() as download:
            link.click()
        saved[download.value.suggested_filename.rpartition(".")[2]] = download.value.path()
    assert len(json.loads(saved["json"].read_text())) == 110
    assert len(saved["jsonl"].read_text().splitlines()) == 110
    assert len(list(csv.DictReader(saved["csv"].read_text().splitlines()))) == 110
    assert saved["xml"].read_text().count("<item>") == 110
    assert saved["parquet"].read_bytes().startswith(b"PAR1")

    follow(tab, "Home")
    job = json.loads(subprocess.check_output(command, shell=True))
    expect(tab.locator(f"#job-{job['id']} .state")).to_have_text("finished")


def test_a_running_job_is_watched_paused_resumed_and_cancelled(serve, visitor):
    daemon = serve(endless=ENDLESS)
    home = visitor.open(daemon)
    job = daemon.submit("endless")
    pages = home.locator("#running [data-unit=pages]")
    expect(pages).not_to_have_text(pages.inner_text())
    tab = visitor.open(daemon, f"/ui/jobs/{job}")
    line = tab.locator(".chart.items polyline")
    expect(line).not_to_have_attribute("points", line.get_attribute("points"))

    tab.get_by_role("button", name="Pause").focus()
    tab.keyboard.press("Enter")
    expect(state(tab)).to_have_text("paused")
    expect(tab.get_by_role("button", name="Resume")).to_be_focused()
    assert daemon.job(job)["state"] == "paused"
    tab.keyboard.press("Enter")
    expect(state(tab)).to_have_text("running")

    follow(tab, "Log")
    last = tab.locator(".entry").last
    expect(last).not_to_have_text(last.inner_text())
    tab.keyboard.press("/")
    tab.keyboard.type("/PAGE/1")
    expect(tab).to_have_url(re.compile("text=%2FPAGE%2F1$"))
    expect(tab.locator(".entry").filter(has_not_text="/page/1")).to_have_count(0)
    expect(tab.locator(".entry").first).to_contain_text("/page/1")
    tab.get_by_label("Level").select_option("ERROR")
    expect(tab.locator("#log")).to_contain_text("No line here matches")

    press(tab, "Cancel")
    expect(state(tab)).to_have_text("cancelled")
    expect(home.locator("#running")).to_have_count(0)


def test_a_failure_shows_why_and_its_text_stays_text(serve, site, visitor):
    site["/gone"] = Reply("gone", 404)
    daemon = serve(clumsy=CLUMSY)
    job = daemon.crawl("clumsy")["id"]
    tab = visitor.open(daemon)
    expect(tab.locator("#failures")).to_contain_text(MARKUP)
    follow(tab, job)
    expect(tab.locator("#why")).to_contain_text("3 of 3 requests ended in an error")
    expect(tab.locator("#errors li")).to_contain_text(re.compile("ValueError 3 times"))
    expect(tab.locator("#errors pre")).to_contain_text(re.compile("clumsy.py.*in parse", re.S))
    expect(tab.locator("#statuses .bar")).to_have_text(["2002", "4041"])
    assert not tab.locator("main img, main script").count()
    follow(tab, "Log")
    expect(tab.locator(".entry.error")).to_contain_text([MARKUP] * 3)
    assert not tab.locator("main img, main script").count()

    follow(tab, "Jobs")
    tab.get_by_label("State").select_option("finished")
    expect(tab.locator("#jobs")).to_contain_text("No job matches")
    tab.get_by_label("State").select_option("failed")
    expect(tab.locator("#jobs .id")).to_have_text([job])
    tab.reload()
    expect(tab.get_by_label("State")).to_have_value("failed")


def test_fields_are_compared_with_the_previous_run_and_a_rerun_keeps_secrets(serve, site, visitor):
    daemon = serve(books=BOOKS % site.url)
    daemon.crawl("books", args={"count": 8})
    args = {"count": 4, "priced": 1, "password": "open sesame"}
    job = daemon.crawl("books", args=args, webhook=f"{site.url}/hook")["id"]
    tab = visitor.open(daemon, f"/ui/jobs/{job}/items")
    expect(tab.locator("#fields h2")).to_contain_text("Previous run: 8 items")
    expect(tab.locator(".share strong")).to_have_text(["100%", "25%", "100%"])
    expect(tab.locator(".share.fallen")).to_have_text(re.compile(r"price.*down from 100%", re.S))

    press(tab, "Run again")
    expect(tab).not_to_have_url(re.compile(job))
    expect(state(tab)).to_have_text("finished")
    expect(tab.locator("#deliveries")).to_contain_text(re.compile("delivered webhook"))
    assert "sesame" not in tab.content()
    assert {item["letters"] for item in daemon.items(tab.url.rpartition("/")[2])} == {11}


def test_a_failing_check_is_on_the_home_page_until_it_passes(serve, site, visitor):
    daemon = serve(books=BOOKS % site.url)
    site["/shelf"] = "<p>Closed</p>"
    home, tab = visitor.open(daemon), visitor.open(daemon, "/ui/spiders")
    press(tab, "Run all checks")
    expect(tab.locator("#report")).to_contain_text(re.compile("failed books.parse @returns"))
    expect(home.locator("#failing")).to_contain_text("books.parse")

    site["/shelf"] = "<h1>Open</h1>"
    follow(tab, "Start books")
    press(tab, "Run the checks")
    expect(tab.locator("#report h2 .good")).to_contain_text("passed")
    expect(home.locator("#failing")).to_have_count(0)


def test_a_schedule_is_made_changed_run_and_deleted(serve, site, visitor):
    daemon = serve(books=BOOKS % site.url)
    tab = visitor.open(daemon, "/ui/schedules")
    follow(tab, "New schedule")
    tab.get_by_label("Cron line", exact=True).fill("61 * * * *")
    expect(tab.locator("#firings .bad")).to_contain_text("cron")
    tab.get_by_label("Cron line", exact=True).fill("30 7 1 1 *")
    expect(tab.locator("#firings li")).to_contain_text([re.compile("1 Jan.*07:30")] * 5)
    tab.get_by_label("Arguments").fill("password=open sesame")
    press(tab, "Create the schedule")
    expect(tab.get_by_label("Arguments")).to_have_value("password=***")
    path = tab.url.partition("/ui")[2]
    assert daemon.get(path).ok()["timezone"] == "Europe/Paris"

    tab.locator("[name=cadence]").select_option("every")
    tab.get_by_label("Seconds between firings").fill("7200")
    press(tab, "Save the changes")
    expect(tab.locator("#heading")).to_contain_text("fires in 1 h")
    press(tab, "Pause")
    expect(state(tab)).to_have_text("paused")
    expect(tab.locator("#firings")).to_have_text("It is not due to fire.")
    press(tab, "Run now")
    expect(state(tab)).to_have_text("finished")
    assert daemon.items(tab.url.rpartition("/")[2])[0]["letters"] == 11

    tab.locator("#details a").click()
    tab.get_by_label("What it does").select_option("check")
    press(tab, "Save the changes")
    expect(tab.locator("#saved")).to_have_text("Saved")
    press(tab, "Run now")
    expect(tab.locator("#report h2 .good")).to_contain_text("passed")
    follow(tab, "Schedules")
    expect(tab.locator("#schedules tbody")).to_contain_text(
        re.compile("Checks of books.*every 2 h", re.S)
    )
    tab.locator("#schedules .id a").click()
    tab.on("dialog", lambda dialog: dialog.accept())
    visitor.allow("status of 404")
    press(tab, "Delete")
    expect(tab.locator("#schedules")).to_contain_text("No schedules yet")


def test_a_lost_connection_shows_and_a_session_outlives_it(serve, site, visitor):
    daemon = serve(books=BOOKS % site.url, env={"NETWEIR_TOKEN": "open sesame"})
    daemon.headers = {"Authorization": "Bearer open sesame"}
    visitor.allow("status of 403|ERR_CONNECTION|ERR_EMPTY_RESPONSE")
    urls = []
    visitor.context.on("request", lambda request: urls.append(request.url))
    tab = visitor.open(daemon, "/ui/jobs?spider=books")
    tab.get_by_label("Token").fill("wrong")
    press(tab, "Sign in")
    expect(tab.locator("form [role=alert]")).to_have_text("That is not the token.")
    tab.get_by_label("Token").fill("open sesame")
    press(tab, "Sign in")
    expect(tab).to_have_url(re.compile(r"/ui/jobs\?spider=books$"))
    readable = tab.evaluate("document.cookie + JSON.stringify([localStorage, sessionStorage])")
    assert readable == "[{},{}]"
    assert "sesame" not in str([urls, visitor.context.cookies(), tab.content()])

    daemon.stop()
    expect(tab.locator("#offline")).to_contain_text("connection to the service is lost")
    daemon.command[daemon.command.index("--port") + 1] = str(daemon.port)
    daemon.start()
    job = daemon.crawl("books")["id"]
    expect(tab.locator("#offline")).to_be_hidden()
    follow(tab, job)
    press(tab, "Run again")
    expect(tab).not_to_have_url(re.compile(job))

    other = visitor.open(daemon)
    press(other, "Sign out")
    expect(tab.get_by_label("Token")).to_be_visible()


def test_more_tabs_than_connections_all_stay_live(serve, site, visitor):
    go_on = threading.Event()
    site["/shelf"] = lambda _: go_on.wait(100) and "<h1>Open</h1>"
    daemon = serve(books=BOOKS % site.url)
    job = daemon.submit("books", settings={"timeout": 100})
    tabs = [visitor.open(daemon, f"/ui/jobs/{job}/log") for _ in range(8)]
    go_on.set()
    for tab in tabs:
        expect(tab.locator("#log")).to_contain_text("reading Emma")


def test_every_view_fits_a_phone_and_has_a_dark_theme(serve, site, visitor):
    daemon = serve(books=BOOKS % site.url, clumsy=CLUMSY)
    job = daemon.crawl("books", args={"title": "long" * 200})["id"]
    failed = daemon.crawl("clumsy")["id"]
    schedule = daemon.post("/schedules", {"cron": "@yearly", "check": {}}).ok(201)["id"]
    tab = visitor.open(daemon)
    tab.set_viewport_size({"width": 360, "height": 700})
    ground = "getComputedStyle(document.body).backgroundColor"
    light = tab.evaluate(ground)
    tab.keyboard.press("Tab")
    expect(tab.get_by_role("link", name="Skip to the content")).to_be_focused()
    press(tab, "Switch between light and dark")
    views = ["jobs", f"jobs/{failed}", f"jobs/{job}/items", f"jobs/{job}/log", "spiders", "try"]
    views += ["spiders/shop/books", "schedules", f"schedules/{schedule}", ""]
    for view in views:
        tab.goto(f"http://127.0.0.1:{daemon.port}/ui/{view}")
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360, view
        assert tab.evaluate(ground) != light, view
