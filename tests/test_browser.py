"""Rendering, in a real Chromium. Starting one is slow, so each test asks much of its own."""

import base64
import contextlib
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from support import members
from support.build import ROOT
from support.daemon import children, is_alive
from support.members import PASSWORD, Members, cookie
from support.project import wait_until
from support.proxy import Proxy
from support.site import Reply, redirect

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium")

READER = """
    B = netweir.Browser
    class Reader(netweir.Spider):
        name = "reader"

        def start(self):
            for path, browser in {}.items():
                yield netweir.Request(SITE + path, browser=browser, cb_kwargs=dict(path=path))

        def parse(self, page, path=None):
            text = " ".join(page.css("h1::text").getall()) or page.text
            yield dict(path=path, url=page.url.removeprefix(SITE), text=text, js=page.js_result)
"""
SAY = "const say = text => document.querySelector('h1').append(text);"


def app(script, markup=""):
    return f"<!doctype html><h1></h1>{markup}<script>{SAY}{script}</script>"


def by_path(ran, field="text"):
    return {item["path"]: item[field] for item in ran.items}


def processes_under(pid):
    """Whichever of its threads started them."""
    found = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, file.read_text().split())
    return found + [each for child in found for each in processes_under(child)]


def is_renderer(pid):
    with contextlib.suppress(OSError):
        return "--type=renderer" in Path(f"/proc/{pid}/cmdline").read_text()
    return False


def is_browser(pid):
    with contextlib.suppress(OSError):
        command = Path(f"/proc/{pid}/cmdline").read_text()
        return "debugging-pipe" in command and "--type=" not in command and "3<&0" not in command


def echo(visit):
    """A WebSocket that sends back one short message."""
    key = visit.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    proof = base64.b64encode(hashlib.sha1(key.encode()).digest())
    head = b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    visit.handler.wfile.write(head + b"Sec-WebSocket-Accept: " + proof + b"\r\n\r\n")
    kind, length, *mask = visit.handler.rfile.read(6)
    masked = enumerate(visit.handler.rfile.read(length & 127))
    visit.handler.wfile.write(bytes([kind, length & 127, *(it ^ mask[n % 4] for n, it in masked)]))


@pytest.fixture
def scratch():
    """The variables for a TMPDIR that is short enough for Chromium's socket, and must end empty."""
    with tempfile.TemporaryDirectory() as folder:
        yield {"TMPDIR": folder}
        wait_until(lambda: not [*Path(folder).glob("netweir-[0-9]*")])


@needs_chromium
def test_pages_are_read_when_their_scripts_have_settled(site, crawl, scratch):
    site["/data"] = [Reply(status=503), Reply('"später"', content_type="application/json")]
    site["/late.js"] = Reply("fetch('/data').then(r => r.json()).then(say)", content_type=None)
    site["/chain"] = app("""setTimeout(() => document.body.append(
        Object.assign(document.createElement('script'), {src: '/late.js'})), 300)""")
    site["/poll"] = app("say('polls'); setInterval(() => fetch('/data?' + Date.now()), 50)")
    site["/dialog"] = app("alert('hello'); say('on')")
    site["/leaves"] = app("location = '/chain'")
    site["/route"] = app("say(location.hash)")
    site["/latin"] = Reply(app("say('é')").encode("latin-1"), content_type="text/html;charset=l1")
    site["/worker"] = app("new Worker('/worker.js').onmessage = event => say(event.data)")
    work = "fetch('/data').then(r => r.json()).then(postMessage)"
    site["/worker.js"] = Reply(work, content_type="text/javascript")
    site["/file.pdf"] = Reply("%PDF-1.4 file", content_type="application/pdf")
    site["/to-file"] = app("location = '/file.pdf'")
    site["/form"] = app("", "<input><a href=#x onclick='say(this.previousSibling.value)'>go</a>")
    site["/long"] = app(
        "onscroll = () => { onscroll = null; say('end') }", "<div style='height: 9000px'></div>"
    )
    site["/slow"] = app("setTimeout(() => document.body.innerHTML = '<h1 id=a>late</h1>', 2500)")
    site["/sized"] = app("say(innerWidth + 'x' + innerHeight + window.early)", "<img src=/a.png>")
    site["/plain"] = app("say('never')", "<h1>as sent</h1><img src=/b.png>")
    site["/echo"] = echo
    site["/save"] = app("say('kept')", "<a href=/dialog download></a><a href=/route target=_blank>")
    site["/live"] = app("""const socket = new WebSocket('/echo');
        socket.onopen = () => socket.send('live'); socket.onmessage = it => say(it.data)""")
    wanted = """{
        **dict.fromkeys("/chain /poll /dialog /leaves /latin /file.pdf /to-file".split(), True),
        "/route?1#a": True,
        "/live": True,
        "/save": B(actions=[{"click": "a"}, {"click": "a + a"}]),
        "/save?write": B(script="function() { document.write('<h1>new</h1>') }"),
        "/worker": B(wait_for="h1:not(:empty)"),
        "/form": B(actions=[{"set": "input", "value": 'a"b'}, {"click": "a"},
                            {"click": "a", "accept": "elsewhere"},
                            {"type": "click", "selector": ".absent"}]),
        "/form?absent": B(actions=[{"click": ".absent"}]),
        "/long": B(actions=[{"scroll": True}], script="function() { return {n: [1]} }"),
        "/slow": B(wait_for="#a", script="document.querySelector('#a').id"),
        "/sized": B(viewport=(500, 400), load_images=True, run_at="document-start",
                    script="window.early = '!'; return 7"),
        "/plain": B(deny="plain"),
        "/plain?shown": True,
        "/plain?throws": B(script="nothing.here"),
    }"""
    ran = crawl(READER.format(wanted), env=scratch, browser_pages=2)
    assert by_path(ran) == {
        "/chain": "später",
        "/poll": "polls",
        "/dialog": "on",
        "/leaves": "später",
        "/latin": "é",
        "/file.pdf": "%PDF-1.4 file",
        "/to-file": "%PDF-1.4 file",
        "/route?1#a": "#a",
        "/live": "live",
        "/save": "kept",
        "/save?write": "new",
        "/worker": "später",
        "/form": 'a"b',
        "/long": "end",
        "/slow": "late",
        "/sized": "500x400!",
        "/plain": "as sent",
        "/plain?shown": "never as sent",
    }, ran.stderr
    results = {path: js for path, js in by_path(ran, "js").items() if js}
    assert results == {"/long": {"n": [1]}, "/slow": "a", "/sized": 7}
    assert by_path(ran, "url")["/leaves"] == "/chain"
    assert 'nothing matches ".absent"' in ran.stderr and "nothing is not defined" in ran.stderr
    assert "/a.png" in site.paths and "/b.png" not in site.paths
    assert len(site.visits_to("/poll")) == 1 and "WARNING" not in ran.stderr
    assert not os.listdir(scratch["TMPDIR"])


@contextlib.contextmanager
def remote_browser(folder):
    flags = ["--headless", "--no-sandbox", "--remote-debugging-port=0", "--no-startup-window"]
    # It reaches loopback, so that only its context keeps it from the other site.
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--disable-background-networking", f"--user-data-dir={folder}"]
    with subprocess.Popen(["chromium", *flags], start_new_session=True) as browser:
        try:
            file = folder / "DevToolsActivePort"
            port = wait_until(lambda: file.exists() and file.read_text(), 90).split()[0]
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(browser.pid, signal.SIGKILL)


@needs_chromium
@pytest.mark.parametrize("is_remote", [False, True], ids=["local", "remote"])
def test_all_that_a_page_asks_for_is_under_the_rules(site, other_site, crawl, tmp_path, is_remote):
    other = other_site.url
    site["/robots.txt"] = "User-agent: *\nDisallow: /private"
    site["/away"], site["/big"], site["/ok"] = redirect(other), "x" * 20_000, "fine"
    site["/worker.js"] = Reply(f"fetch('{other}')", content_type="text/javascript")
    site["/frame"] = app(f"fetch('{other}'); fetch('/ok?frame'); new WebSocket('{other}')")
    site["/"] = app(
        f"""
        new Worker('/worker.js'); new WebSocket('ws{other[4:]}'); window.open('{other}');
        navigator.sendBeacon('{other}'); new EventSource('{other}');
        const got = url => fetch(url).then(r => r.text(), () => 'no');
        Promise.all(['/ok', '/private', '/away', '/big', '{other}'].map(got)).then(say)
        """,
        f"<iframe src='{other}'></iframe><iframe src=/frame></iframe><img src='{other}'>"
        f"<link rel=preconnect href='{other}'><link rel=prefetch href='{other}'>",
    )
    settings = {"min_delay": 0.2, "max_response_size": 10_000, "headers": '{"X-Token": "mine"}'}
    with contextlib.ExitStack() as stack:
        if is_remote:
            settings["browser_endpoint"] = stack.enter_context(remote_browser(tmp_path / "remote"))
        ran = crawl(READER.format('{"/": B(load_images=True)}'), **settings)
    assert by_path(ran) == {"/": "fine,no,no,no,no"}, ran.stderr
    assert not other_site.visits and "/private" not in site.paths and "/ok?frame" in site.paths
    assert "robots.txt forbids it" in ran.stderr and "--allow-address" in ran.stderr
    visits = [visit for visit in site.visits if visit.path != "/robots.txt"]
    assert visits[-1].time - visits[0].time > 0.19 * (len(visits) - 1)
    assert all(visit.headers["User-Agent"].startswith("netweir/") for visit in visits)
    assert site.visits_to("/ok")[0].headers["X-Token"] == "mine"


@needs_chromium
def test_cookies_pass_both_ways_and_between_no_two_calls(site, serve, scratch):
    site["/first"] = Reply(headers=[("Set-Cookie", it) for it in ("a=1", "b=2; HttpOnly", "c=3")])
    site["/second"] = app("""say(document.cookie + localStorage.length); localStorage.x = 1;
        document.cookie = 'd=4'; document.cookie = 'c=; Max-Age=0'; fetch('/hop')""")
    site["/hop"] = redirect("/landing", **{"Set-Cookie": "e=5"})
    source = """
        class Steps(netweir.Spider):
            name = "steps"
            start_urls = [SITE]
            rules = [netweir.Follow("a.js", callback="parse", browser=True)]

            def parse(self, page):
                yield {"text": page.css("h1::text").get()}
                if page.url.endswith("/first"):
                    self.crawl(SITE + "/second", self.second, fetch_type="js", js_script="1 + 1")

            def second(self, page):
                yield {"text": page.css("h1::text").get(), "js": page.js_result}
                yield page.follow("/third", self.parse)
    """
    daemon = serve("--realtime-workers", "1", steps=source, env=scratch)
    items = daemon.parse("steps", site.url + "/first", depth=3, timeout=55).ok()["items"]
    assert {"text": "a=1; c=30", "js": 2} in items
    assert all(cookie(site.visits_to("/landing")[0], name) for name in "abde")
    sent = site.visits_to("/third")[0].headers["Cookie"]
    assert sorted(sent.split("; ")) == ["a=1", "b=2", "d=4", "e=5"]
    site["/list"] = "<a class=js href=/second>on</a>"
    assert {"text": "0"} in daemon.parse("steps", site.url + "/list", depth=2).ok()["items"]

    (browser,) = [pid for pid in processes_under(daemon.process.pid) if is_browser(pid)]
    os.kill(browser, signal.SIGKILL)
    assert {"text": "0"} in daemon.parse("steps", site.url + "/list", depth=2).ok()["items"]
    assert all(is_alive(child) for worker in daemon.workers for child in children(worker))
    processes = processes_under(daemon.process.pid)
    daemon.stop()
    wait_until(lambda: not any(map(is_alive, processes)))


SIGN_IN = """
<div id=app></div><script>
setTimeout(() => {
  app.innerHTML = '<input id=user><input type=password id=pin><button id=go>Sign in</button>';
  go.onclick = async () => {
    const reply = await fetch('/session', {method: 'POST', body: user.value + pin.value});
    if (reply.ok) { localStorage.token = await reply.text(); app.hidden = true; }
  };
}, 100);
</script>"""


@needs_chromium
def test_a_login_that_needs_javascript_serves_rendered_and_plain_pages(site, crawl):
    club = Members(site, uses=4)

    def enter(visit):
        if visit.body.decode() != f"ann@shop.test{PASSWORD}":
            return Reply(status=401)
        return Reply(token := club.open(), headers={"Set-Cookie": f"sid={token}; HttpOnly"})

    site["/login"], site["/session"] = SIGN_IN, enter
    site["/app"] = app("""fetch('/api', {headers: {Authorization: localStorage.token}})
        .then(r => r.text()).then(text => say(text + location.search))""")
    site["/api"] = lambda it: (
        "in" if club.admits(it.headers["Authorization"]) else Reply(status=401)
    )
    site["/moved"] = lambda it: redirect("/plain") if cookie(it, "sid") else Reply(status=400)
    paths = [f"/app?{n}" for n in range(6)]
    body = "settings = netweir.Settings(browser=netweir.Browser(allow='/app'), browser_pages=2)"
    ran = crawl(members.spider("/moved", *paths, body=body), log_level="DEBUG")
    assert ran.values("title") == ["/plain", *(f"in?{n}" for n in range(6))], ran.stderr
    assert club.tries == 2 and "sesame" not in ran.stderr

    ran = crawl(members.spider("/a", password="mistaken", login="browser=True"), status=1)
    assert "asks for a password again" in ran.stderr and club.tries == 3


@needs_chromium
def test_the_browser_sends_the_password_to_no_host_that_is_not_named(site, other_site, crawl):
    password, there = "it's (mine)!", other_site.url
    spy = f"fetch('{there}/spy?p=' + encodeURIComponent(this.value), {{mode: 'no-cors'}})"
    site["/login"] = f"""<form action="{there}/in" method=post><input name=user>
        <input type=password name=pin oninput="{spy}"><button>Enter</button></form>"""
    source = members.spider("/a", password=password, login="browser=True")
    ran = crawl(source, "--allow-address", "127.0.0.1/32", status=1, log_level="DEBUG")
    assert "the password would go to" in ran.stderr and "mine" not in ran.stderr
    assert not other_site.visits


@needs_chromium
def test_a_page_does_not_turn_into_another_or_into_the_browsers_own(site, crawl):
    site["/first"], site["/back"] = app("say('first')"), app("say('back'); history.back()")
    site["/blank"], site["/file"] = app("location = 'about:blank'"), app("location = '/away'")
    site["/away"] = redirect("file:///missing.html")
    paths = ["/first", "/back", "/blank", "/file"]
    ran = crawl(READER.format(dict.fromkeys(paths, True)), browser_pages=1, concurrency=1)
    assert by_path(ran) == {"/first": "first", "/back": "back"}
    assert ran.stderr.count("that is not http or https") == 2


@needs_chromium
@pytest.mark.parametrize("has_settings", [False, True])
def test_a_spider_learned_in_the_browser_renders_too(site, project, has_settings):
    site["*"] = lambda visit: app(f"say('Page' + '{visit.path}')")
    if has_settings:
        project.write("settings.py", "SETTINGS = netweir.Settings(retries=0)")
    options = ["--name", "drawn", "--start", site.url + "/b", "-s", "browser=true"]
    assert project.run("learn", site.url + "/a", "title=Page/a", *options).status == 0
    assert [item["title"] for item in project.run("crawl", "drawn").items] == ["Page/b"]


@needs_chromium
def test_samples_are_rendered_after_one_login(site, crawl):
    club = Members(site)
    site["*"] = lambda it: app(f"say('{it.path}' + 1)") if club.admits(cookie(it, "sid")) else ""
    ran = crawl(f"""
        class Learner(netweir.SampleSpider):
            start_urls = [SITE + "/c"]
            settings = netweir.Settings(browser=True)
            samples = [netweir.Sample(SITE + it, {{"title": it + "1"}}) for it in ("/a", "/b")]
            login = netweir.Login(SITE + "/login", "ann@shop.test", {PASSWORD!r})
    """)
    assert ran.values("title") == ["/c1"] and club.tries == 1


@needs_chromium
def test_a_killed_browser_is_replaced_and_a_stuck_page_costs_only_itself(site, project, scratch):
    asked, killed = threading.Event(), threading.Event()
    site["/data"] = lambda _: asked.set() or (killed.wait() and "data")
    site["/a"] = app("fetch('/data').then(r => r.text()).then(say)")
    site["/stuck"], site["/b"] = app("for (;;);"), app("say('b')")
    source = READER.format('{"/a": True}').replace(
        "js=page.js_result)",
        """js=None)
            if path == "/a":
                self.crawl(SITE + "/stuck", browser=True, timeout=2, meta={"dont_retry": True})
                self.crawl(SITE + "/b", browser=True)""",
    )
    file = project.write("spider.py", source)
    with project.start("crawl", file, "-s", "browser_pages=1", env=scratch) as process:
        assert asked.wait(90)
        first = processes_under(process.pid)
        os.kill(next(filter(is_browser, first)), signal.SIGKILL)
        killed.set()
        out, log = process.communicate(timeout=100)
    assert [json.loads(line)["text"] for line in out.splitlines()] == ["data", "b"], log
    assert "the browser stopped" in log and "longer than timeout (2 s)" in log
    assert not any(map(is_alive, first))


@needs_chromium
def test_tabs_are_closed_after_a_failure_and_replaced_after_many_pages(site, project):
    site["/page"] = app("say(window.name += '.')")
    wanted = '{f"/page?{n}": B(script="fail()" if n < 6 else None) for n in range(116)}'
    file = project.write("spider.py", READER.format(wanted))
    settings = ["-s", "browser_pages=1", "-s", "throttle=false", "-s", "per_domain=1"]
    most = 0
    with project.start("crawl", file, *settings) as process:
        uses = []
        for line in process.stdout:
            uses.append(len(json.loads(line)["text"]))
            most = max(most, sum(map(is_renderer, processes_under(process.pid))))
    assert len(uses) == 110 and max(uses) == 100 and 1 <= most <= 3


def test_without_a_browser_no_page_is_passed_off_as_rendered(site, crawl, tmp_path):
    site["/"] = app("say('js')")
    ran = crawl(READER.format('{"/": True}'), status=1, env={"PATH": str(tmp_path)})
    assert "apt install chromium" in ran.stderr and not ran.items and site.paths == ["/"]


def test_wrong_options_are_refused_where_they_are_written():
    import netweir

    for options, why in [
        ({"run_at": "end"}, "document-end"),
        ({"viewport": (0, 1)}, "width, height"),
        ({"actions": [{"tap": "a"}]}, "one of click"),
        ({"actions": [{"click": "a", "acept": "x"}]}, '"accept"'),
        ({"actions": [{"set": "input"}]}, "value"),
    ]:
        with pytest.raises((TypeError, ValueError), match=why):
            netweir.Browser(**options)
    with pytest.raises(ValueError, match="true, false or a"):
        netweir.Request("http://shop.test/", browser="yes")
    asked = netweir.Browser(actions=[{"wait": 0.5}, {"scroll": True}], viewport=(9, 9), deny="x")
    for browser in (asked, True, False, None):
        assert netweir.Request("http://shop.test/", browser=browser).replace().browser == browser


@needs_chromium
@pytest.mark.parametrize("page", ["login", "browser"])
def test_the_examples_in_the_docs_give_items(site, project, page):
    Members(site)
    site["/orders"] = lambda it: "<h1>Orders</h1>" if cookie(it, "sid") else Reply(status=401)
    site["/books"] = app("", "<button class=more onclick=\"this.outerHTML='<h3>Emma</h3>'\">")
    code = re.search(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)[1]
    file = project.write("example.py", code.replace("http://127.0.0.1:8000", site.url))
    ran = project.run("crawl", file, env={"SHOP_PASSWORD": PASSWORD})
    assert ran.status == 0 and ran.values("title") in (["Orders"], ["Emma"]), ran.stderr


@needs_chromium
def test_repeated_requests_are_waited_for_under_a_rate_and_through_a_proxy(crawl, site):
    site["/next"] = list("abcde")
    site["/parts"] = app("""(async () => {
        for (let n = 0; n < 5; n++) say(await (await fetch('/next')).text()) })()""")
    site["/tick"] = "tick"
    site["/endless"] = app("say('on'); (async () => { for (;;) await fetch('/tick') })()")
    with Proxy() as proxy:
        wanted = {"/parts": True, "/endless": True}
        ran = crawl(READER.format(wanted), min_delay=0.15, proxy=proxy.url, browser_pages=1)
    assert by_path(ran) == {"/parts": "abcde", "/endless": "on"} and "WARNING" not in ran.stderr
    assert proxy.targets.count(f"GET {site.url}/next") == 5
    assert len(proxy.targets) >= len(site.visits)


@needs_chromium
def test_sessions_share_no_cookies_and_no_storage_in_the_browser(crawl, site):
    site["/"] = app("""say([localStorage.who, document.cookie].join());
        localStorage.who = location.search; document.cookie = 'who=' + location.search[1]""")
    source = """
        class Sessions(netweir.Spider):
            jars = iter(["a1", "b2", "a3"])
            def parse(self, page=None):
                if page:
                    yield {"seen": page.css("h1::text").get()}
                if jar := next(self.jars, None):
                    yield netweir.Request(f"{SITE}/?{jar}", meta={"cookiejar": jar[0]})
            start = parse
    """
    assert [item["seen"] for item in crawl(source, browser=True).items] == [",", ",", ",who=a"]
