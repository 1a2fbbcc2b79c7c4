"""The sample editor, in a browser."""

import re

from playwright.sync_api import expect
from support.dashboard import Visitor, follow, press
from support.editor import LOOPBACK, book, stock
from support.members import PASSWORD, Members


def begin(visitor, daemon, url):
    tab = visitor.open(daemon, "/ui/editor")
    tab.get_by_label("URL", exact=True).fill(url)
    press(tab, "Open")
    return tab, tab.frame_locator("iframe")


def values(tab, *expected):
    inputs = tab.locator("#fields input")
    expect(inputs).to_have_count(len(expected))
    for at, value in enumerate(expected):
        expect(inputs.nth(at)).to_have_value(value)


def cells(tab, url):
    return tab.locator(f'#results [data-url="{url}"] tbody td:not(.n)')


def save(tab, name):
    tab.get_by_label("Name", exact=True).fill(name)
    press(tab, "Save")
    expect(tab.locator("#saved")).to_contain_text(f"spiders/{name}.py")


def run(tab, daemon):
    press(tab, "Run it")
    expect(tab.locator("h1 .state")).to_have_text("finished")
    return daemon.items(tab.url.rpartition("/")[2])


def test_from_an_empty_project_to_a_finished_job_and_back(serve, project, site, visitor):
    stock(site)
    daemon = serve("--project", project.root, *LOOPBACK)
    tab = visitor.open(daemon)
    follow(tab, "Open the editor")
    tab.get_by_label("URL", exact=True).fill(f" {site.url}/books/emma ")
    press(tab, "Open")
    page = tab.frame_locator("iframe")
    page.locator("h1").click()
    values(tab, "title", "Emma")
    page.locator(".author").click()
    expect(tab.get_by_label("Name of author")).to_be_focused()
    tab.keyboard.type("by\n")
    expect(tab.get_by_label("Value of by")).to_have_value("Jane Austen")
    page.get_by_text("£7.50").click()
    tab.get_by_label("Type of price").select_option("number")
    page.get_by_text("classic").click()
    press(tab, "Add a value to tag")
    page.get_by_text("romance").click()
    values(tab, "title", "Emma", "by", "Jane Austen", "price", "£7.50", "tag", "classic", "romance")
    expect(page.locator("[data-netweir-value]")).to_have_count(5)

    dracula, walden = f"{site.url}/books/dracula", f"{site.url}/books/walden"
    tab.get_by_label("Start pages").fill(site.url)
    tab.get_by_label("Another page").fill(walden)
    press(tab, "Try it")
    expect(cells(tab, walden)).to_have_text(["Walden", "null", "4", '["nature"]'])
    press(tab, f"Try {dracula}")
    expect(cells(tab, dracula)).to_have_text(["Dracula", "Bram Stoker", "9.25", '["horror"]'])
    press(tab, f"Correct {walden}")
    values(tab, "title", "Walden", "by", "", "price", "£4", "tag", "nature")
    press(tab, "Pick by")
    page.get_by_text("Henry Thoreau").click()
    expect(tab.locator("#standing")).to_have_text("sample 2 of 2")
    expect(cells(tab, walden)).to_have_text(["Walden", "Henry Thoreau", "4", '["nature"]'])

    tab.get_by_label("Links to follow").select_option("patterns")
    tab.locator("[name=follow_patterns]").fill("/books/\\w+")
    tab.locator("[name=exclude_patterns]").fill("dracula")
    save(tab, "books")
    assert sorted((it["title"], it["by"], it["price"], it["tag"]) for it in run(tab, daemon)) == [
        ("Emma", "Jane Austen", 7.5, ["classic", "romance"]),
        ("Ulysses", "James Joyce", 12, ["long"]),
        ("Walden", "Henry Thoreau", 4, ["nature"]),
    ]

    tab = visitor.open(daemon, "/ui/spiders/shop/books")
    follow(tab, "Edit the samples")
    expect(tab.locator("[name=follow_patterns]")).to_have_value("/books/\\w+")
    press(tab, "Remove tag")
    press(tab, "Remove price")
    values(tab, "title", "Emma", "by", "Jane Austen")
    press(tab, "Undo")
    values(tab, "title", "Emma", "by", "Jane Austen", "price", "£7.50")
    tab.get_by_label("Links to follow").select_option("all")
    save(tab, "books")
    items = run(tab, daemon)
    assert len(items) == 4 and all([*item] == ["title", "by", "price", "url"] for item in items)


def test_a_second_record_makes_a_list_from_the_keyboard(serve, project, site, visitor):
    stock(site)
    daemon = serve("--project", project.root, *LOOPBACK)
    tab, _ = begin(visitor, daemon, site.url)

    def take(text, *keys):
        tab.locator("#find").fill(text)
        for key in [*keys, "Enter"]:
            tab.keyboard.press(key)

    take("emma")
    values(tab, "title", "Emma")
    take("new books")
    tab.get_by_label("Name of title_2").fill("shelf")
    tab.keyboard.press("Enter")
    values(tab, "title", "Emma", "shelf", "New books")
    tab.locator("#repeat").press("Enter")
    expect(tab.locator("#find")).to_be_focused()
    take("emma", "ArrowDown", "ArrowDown", "ArrowDown")
    visitor.allow("status of 400")
    expect(tab.locator("#mistake")).to_contain_text("not in a second record")
    take("£", "ArrowDown")
    values(tab, "title", "Emma", "Dracula", "shelf", "New books", "New books")
    tab.get_by_label("Take links").press("Space")
    take("dracula")
    expect(tab.get_by_label("Value of link in record 1")).to_have_value(f"{site.url}/books/emma")
    tab.get_by_label("Links to follow").select_option("none")
    save(tab, "listed")
    assert [(it["title"], it["shelf"], it["link"]) for it in run(tab, daemon)] == [
        (title, "New books", f"{site.url}/books/{title.lower()}")
        for title in ["Emma", "Dracula", "Walden", "Ulysses"]
    ]


def test_the_editor_logs_in_and_renders_as_its_spider_will(serve, project, site, chromium):
    members = Members(site)
    drawn = f"<body><script>document.body.innerHTML = {book('emma')!r}</script>"
    site["/secret"] = lambda visit: (
        drawn if isinstance(members.page(visit), str) else members.refusal
    )
    variable = f"NETWEIR_PASSWORD_127_0_0_1_{site.port}"
    daemon = serve("--project", project.root, *LOOPBACK, env={variable: PASSWORD})
    phone = Visitor(chromium, viewport={"width": 375, "height": 700}, color_scheme="dark")
    tab, page = begin(phone, daemon, f"{site.url}/secret")
    expect(tab.locator("#cursor")).to_contain_text("/login")
    tab.get_by_label("Log in first").check()
    tab.get_by_label("Login page").fill(f"{site.url}/login")
    tab.get_by_label("User name").fill("ann@shop.test")
    tab.keyboard.press("Tab")
    expect(tab.locator("#password")).to_contain_text(f"{variable}, which is set")
    expect(tab.locator("#cursor")).to_contain_text(re.compile("/secret$"))
    expect(page.locator("h1")).to_have_count(0)
    tab.get_by_label("Run JavaScript").check()
    page.locator("h1").click()
    expect(cells(tab, f"{site.url}/secret")).to_have_text(["Emma"])
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375
    tab.get_by_label("Links to follow").select_option("none")
    save(tab, "club")
    editing = tab.url
    assert [item["title"] for item in run(tab, daemon)] == ["Emma"]
    source = (project.root / "spiders/club.py").read_text()
    assert f'os.environ["{variable}"]' in source and "sesame" not in source
    tab.goto(editing)
    values(tab, "title", "Emma")
    expect(tab.get_by_label("User name")).to_have_value("ann@shop.test")
    expect(tab.locator("#lost")).to_have_count(0)
    phone.leave()


def test_one_record_of_another_list_is_corrected(serve, project, site, visitor):
    stock(site)
    site["/more"] = (
        "<title>Shop</title><h1>Old books</h1><ol>"
        "<li class=book><h3><a href=/a>Ivanhoe</a></h3><i>£3</i>"
        "<li class=book><h3><a href=/b>Kim</a></h3><i>£5</i>"
        "<li class=book><h3><a href=/c>Nana</a></h3><b class=offer>£2</b></ol>"
    )
    tab, page = begin(visitor, serve("--project", project.root, *LOOPBACK), site.url)
    page.get_by_text("Emma").click()
    page.get_by_text("£7.50").click()
    # Leaving the name sends it, while the next button is already being pressed.
    tab.get_by_label("Name of price").fill("cost")
    tab.get_by_role("button", name="Pick price").click(delay=500)
    page.get_by_text("£7.50").click()
    expect(tab.locator("#cancel")).to_be_hidden()
    values(tab, "title", "Emma", "cost", "£7.50")
    press(tab, "Make a list")
    page.get_by_text("Walden").click()
    values(tab, "title", "Emma", "Walden", "cost", "£7.50", "£4")
    more = f"{site.url}/more"
    tab.get_by_label("Another page").fill(more)
    press(tab, "Try it")
    expect(cells(tab, more)).to_have_text(["Ivanhoe", "£3", "Kim", "£5", "Nana", "null"])
    press(tab, "Correct item 3")
    values(tab, "title", "Nana", "Ivanhoe", "cost", "", "£3")
    press(tab, "Pick cost in record 1")
    page.get_by_text("£2").click()
    expect(cells(tab, more)).to_have_text(["Ivanhoe", "£3", "Kim", "£5", "Nana", "£2"])


def test_a_value_that_reads_in_two_ways_says_so_and_can_be_settled(serve, project, site, visitor):
    site["/"] = "<h1>Anvil</h1><p class=weight>1.234</p><p class=added>03/04/2026</p>"
    daemon = serve("--project", project.root, *LOOPBACK)
    tab, page = begin(visitor, daemon, site.url + "/")
    page.locator(".weight").click()
    tab.get_by_label("Type of weight").select_option("number")
    doubts = tab.locator("#results .warn")
    expect(doubts).to_have_text([re.compile("may be 1.234 or 1234. Choose .* decimal mark")])
    tab.get_by_label("Decimal mark of weight").select_option(",")
    expect(cells(tab, site.url + "/")).to_have_text(["1234"])
    page.locator(".added").click()
    tab.get_by_label("Type of added").select_option("date")
    expect(doubts).to_have_text([re.compile("2026-04-03 or 2026-03-04. Choose .* date order")])
    tab.get_by_label("Date order of added").select_option("mdy")
    expect(doubts).to_have_count(0)
    save(tab, "anvils")
    tab.reload()
    expect(tab.get_by_label("Decimal mark of weight")).to_have_value(",")
    [item] = daemon.items(daemon.crawl("anvils")["id"])
    assert (item["weight"], item["added"]) == (1234, "2026-03-04 00:00:00")
