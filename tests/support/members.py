"""A site whose pages need a login."""

import itertools
from http.cookies import SimpleCookie
from urllib.parse import parse_qs

from support.site import Reply, redirect

PASSWORD = "open sesame&1"
FORMS = """
<form action="/search"><input name="q"></form>
<form action="/register" method="post"><input name="user"><input type="password" name="a">
  <input type="password" name="b"></form>
<form action="/session" method="post"><input type="hidden" name="csrf" value="{token}">
  <input name="website" hidden><input type="email" name="who"><input type="password" name="pin">
  <button name="go" value="1">Enter</button></form>
"""


def cookie(visit, name):
    found = SimpleCookie(visit.headers.get("Cookie", "")).get(name)
    return found and found.value


class Members:
    """A session lasts for `uses` pages, after which they give `refusal`."""

    def __init__(self, site, uses=10**6, refusal=None):
        self.site, self.uses = site, uses
        self.refusal = refusal or redirect("/login?next=/somewhere")
        self.sessions, self._numbers = {}, itertools.count(1)
        site["/login"], site["/session"], site["*"] = self.form, self.enter, self.page
        site["/welcome"] = "<a class='logout'>Welcome</a>"

    @property
    def tries(self):
        return len(self.site.visits_to("/session"))

    def form(self, _):
        token = f"t{next(self._numbers)}"
        return Reply(FORMS.format(token=token), headers={"Set-Cookie": f"csrf={token}"})

    def enter(self, visit):
        right = {"csrf": cookie(visit, "csrf"), "who": "ann@shop.test", "pin": PASSWORD, "go": "1"}
        if parse_qs(visit.body.decode()) != {name: [value] for name, value in right.items()}:
            return self.form(visit)
        return redirect("/welcome", **{"Set-Cookie": f"sid={self.open()}; HttpOnly; Path=/"})

    def open(self):
        session = f"s{next(self._numbers)}"
        self.sessions[session] = itertools.count(1)
        return session

    def admits(self, session):
        return session in self.sessions and next(self.sessions[session]) <= self.uses

    def page(self, visit):
        return f"<h1>{visit.path}</h1>" if self.admits(cookie(visit, "sid")) else self.refusal


def spider(*paths, password=PASSWORD, login="", body=""):
    return f"""
        class Club(netweir.Spider):
            name = "club"
            start_urls = [SITE + path for path in {paths!r}]
            login = netweir.Login(SITE + "/login", "ann@shop.test", {password!r}, {login})
            {body}

            def parse(self, page):
                '''
                @url {{SITE}}/checked
                @returns items 1
                '''
                yield {{"title": page.css("h1::text").get()}}
    """
