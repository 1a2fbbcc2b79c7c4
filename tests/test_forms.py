"""Forms are found and submitted as a browser would."""

import email
import re

import netweir
import pytest
from support.build import ROOT
from support.site import Reply

URL = "http://shop.test/a/page?old=1"


def form(html, query=None):
    return netweir.Page(URL, body=html).form(query)


def sent(html, *data, query=None, **keywords):
    return form(html, query).request(*data, **keywords).url.partition("?")[2]


@pytest.mark.parametrize(
    ("controls", "expected"),
    [
        ("<input name=a value='x y&amp;'><input value=no><input name=b>", "a=x+y%26&b="),
        ("<input name=a disabled><input type=reset name=r><button type=button name=b>", ""),
        (
            "<fieldset disabled><legend><input name=a></legend><legend><input name=b></legend>"
            "<fieldset><input name=c></fieldset></fieldset><input name=d>",
            "a=&d=",
        ),
        ("<input type=checkbox name=a><input type=CHECKBOX name=b checked>", "b=on"),
        ("<input type=radio name=a value=1 checked><input type=radio name=a checked>", "a=on"),
        ("<select name=a><option disabled>0<option> x\n y <option>z</select>", "a=x+y"),
        ("<select name=a><option selected>1<option selected value=2>two</select>", "a=2"),
        ("<select name=a><option selected disabled>1<option>2</select>", ""),
        ("<select name=a size=2><option>1</select><select name=b multiple><option>1</select>", ""),
        (
            "<select name=a multiple><option selected>1<option selected>2"
            "<optgroup disabled><option selected>3</select>",
            "a=1&a=2",
        ),
        ("<textarea name=a>\n1\n&lt;</textarea><input name=b value='1\n2'>", "a=1%0D%0A%3C&b=12"),
        ("<button name=a value=1></button><input type=submit name=b value=2>", "a=1"),
        ("<button name=a disabled></button><button name=b></button>", ""),
        ("<input type=image name=map>", "map.x=0&map.y=0"),
        ("<input type=hidden name=_charset_><input type=file name=f>", "_charset_=UTF-8&f="),
        ("<template><input name=a></template><datalist><input name=b></datalist>", ""),
        ("<input name=a dirname=d dir=rtl><input type=range name=r>", "a=&d=rtl&r=50"),
    ],
)
def test_the_entries_are_a_browsers(controls, expected):
    assert sent(f"<form>{controls}</form>") == expected


@pytest.mark.parametrize(
    "html",
    [
        "<input name=a form=f><form id=f><input name=x form=g><input name=b></form><form id=g>",
        "<table><form id=f><tr><td><input name=a><!-- </form> --><script>'</form>'</script>"
        "<tr><td><input name=b></td></tr></form><tr><td><input name=x></table>",
        "<div><form id=f><input name=a></div><input name=b></form><input name=x>",
        "<form id=f><div><input name=a></form><input name=b></div><input name=x>",
        "<form id=f><input name=a><form id=inner><input name=b></form><input name=x></form>",
        "<svg><title/><style/></svg><form id=f><input name=a><input name=b></form><input name=x>",
        "<svg/><div><form id=f><input name=a><script/></form></script></div><input name=b>",
    ],
)
@pytest.mark.parametrize("query", [None, "#f", "[name=b]", "//input[@name='a']"])
def test_a_control_belongs_to_the_form_that_a_browser_gives_it(html, query):
    assert sent(html, query=query) == "a=&b="


def test_data_replaces_adds_repeats_and_removes():
    html = "<form><input name=a><input name=b><input name=c><input type=checkbox name=d value=y>"
    data = {"e": 0, "a": [1, "2"], "b": None, "d": True}
    assert sent(html, data) == "a=1&a=2&c=&e=0&d=y"
    assert sent(html, [("a", 1), ("a", 2), ("d", False)]) == "a=1&a=2&b=&c="
    with pytest.raises(TypeError, match=r"'a'.*call \.get"):
        sent(html, {"a": netweir.parse("<p>").css("p")[0]})
    with pytest.raises(TypeError, match=r"'a'.*call \.get"):
        sent(html, {"a": netweir.parse("<p>").css("p")})


def test_a_chosen_button_alone_is_sent_and_steers_the_request():
    html = """<form action=save><button name=keep value=1>Keep</button><button id=x name=drop
        value=2 formaction=/drop formmethod=POST formenctype=text/plain>Drop it</button>"""
    for request in (
        *(form(html).request(click=click) for click in ("drop", "x", "2", "Drop it")),
        form(html).request({"drop": 2}),
        form(html, "#x").request(),
    ):
        assert (request.url, request.body) == ("http://shop.test/drop", b"drop=2\r\n")
        assert (request.method, request.headers["Content-Type"]) == ("POST", "text/plain")
    assert sent(html, click=False) == ""
    with pytest.raises(ValueError, match=r'no enabled submit button "go".*name="keep"'):
        sent(html, click="go")


def test_the_action_is_resolved_as_a_browser_does():
    base = "<base href=/b/>"
    assert form(f"{base}<form method=post>").request().url == URL
    found = form(f"{base}<form action='find?x=1' method=put><input name=q><input name=q value=2>")
    assert (found.action, found.method) == ("http://shop.test/b/find?x=1", "GET")
    assert found.fields == {"q": ["", "2"]}
    assert found.request({"q": 1}).url == "http://shop.test/b/find?q=1"
    posted = found.request(url="to", method="post", headers={"X": "1"}, meta={"m": 1})
    assert (posted.url, posted.body, posted.meta) == ("http://shop.test/b/to", b"q=&q=2", {"m": 1})
    assert posted.headers["X"] == "1"
    with pytest.raises(ValueError, match="url="):
        form("<form action='javascript:go()'>").request()


def test_values_are_in_the_forms_encoding_or_else_the_pages():
    page = netweir.Page(URL, body=b"<meta charset=latin1><form></form><form accept-charset=utf-8>")
    assert page.form().request({"a": "é名"}).url.endswith("?a=%E9%26%2321517%3B")
    assert page.form("[accept-charset]").request({"a": "é"}).url.endswith("?a=%C3%A9")


def test_multipart_carries_files_and_is_the_same_each_time(tmp_path):
    (tmp_path / "b.png").write_bytes(b"\xff\n")
    found = form("<form method=post enctype=multipart/form-data><input type=file name=none>")
    files = {"f": [('a"\n.txt', "one"), tmp_path / "b.png"]}
    request = found.request({"t": "1\n2"}, files=files)
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + request.body).get_payload()
    assert [
        (p.get_filename(), p.get_content_type(), p.get_payload(decode=True)) for p in parts
    ] == [
        ("", "application/octet-stream", b""),
        (None, "text/plain", b"1\r\n2"),
        ("a%22%0A.txt", "text/plain", b"one"),
        ("b.png", "image/png", b"\xff\n"),
    ]
    assert found.request({"t": "1\n2"}, files=files).body == request.body
    with pytest.raises(ValueError, match="multipart"):
        form("<form method=post>").request(files=files)


def test_a_missing_form_is_an_error_that_lists_the_others():
    with pytest.raises(ValueError, match='which has <form id="a">, <form action="/b">'):
        form("<form id=a></form><form action=/b></form>", "#c")
    with pytest.raises(ValueError, match="has no form"):
        form("<p>")


def test_the_example_in_the_docs_reaches_the_site(crawl, site):
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs/forms.md").read_text(), re.S)[1]
    site["/"] = "<form id=search method=post action=/find><input type=hidden name=token value=7>"
    site["/find"] = lambda visit: f"<h3>{visit.body.decode().replace('&', ' ')}</h3>"
    ran = crawl(source.replace("https://shop.example", site.url))
    assert ran.items == [{"title": "token=7 q=dune format=print format=audio"}]


@pytest.mark.parametrize("method", ["post", "get"])
def test_a_password_field_of_any_name_is_a_login(crawl, project, site, method):
    site["/"] = f"<form method={method} action=/enter><input name=u><input type=password name=p>"
    site["/enter"] = Reply(status=302, headers={"Location": "/home", "Set-Cookie": "id=ticket"})
    site["/home"] = "Welcome"
    source = """
    class Account(netweir.Spider):
        start_urls = [SITE]

        def parse(self, page):
            yield page.form().request({"u": "ann", "p": "sesame"}, self.inside)

        def inside(self, page):
            yield {"text": page.text}
    """
    for _ in range(2):
        assert crawl(source, cache="kept/cache").items
    assert site.paths.count("/") == site.paths.count("/home") == 2
    kept = b"".join(it.read_bytes() for it in (project.root / "kept").rglob("*") if it.is_file())
    assert b"sesame" not in kept and b"ticket" not in kept


def test_a_form_found_again_shows_what_was_dropped_meanwhile():
    page = netweir.Page(URL, body="<form><input name=a value=1><input name=b value=2></form>")
    before = page.form()
    page.css("[name=a]").drop()
    assert (before.fields, page.form("input").fields) == ({"a": "1", "b": "2"}, {"b": "2"})
