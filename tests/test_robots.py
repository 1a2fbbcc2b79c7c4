"""robots.txt, as crawls obey it."""

import itertools
import random

import pytest
from protego import Protego
from support.fetching import failure_of, spider
from support.site import Reply, links, redirect


def fetched(crawl, site, robots, paths, **settings):
    """Those of `paths` that a crawl fetches."""
    site["/robots.txt"], site["/start"], site["*"] = robots, links(*paths), "page"
    crawl(spider(f"{site.url}/start"), **settings)
    return sorted(set(site.paths) - {"/start"})


def test_a_byte_that_is_not_utf8_does_not_hide_a_wildcard_rule(crawl, site):
    robots = b"# Stra\xdfe\nUser-agent: *\nDisallow: /*.pdf$\n"
    assert fetched(crawl, site, robots, ["/a.pdf", "/a.pdf?x", "/b"]) == ["/a.pdf?x", "/b"]
    assert len(site.visits_to("/robots.txt")) == 1


@pytest.mark.parametrize(
    ("settings", "allowed"),
    [
        ({}, ["/all", "/mybot"]),
        ({"profile": "chrome"}, ["/all", "/mybot"]),
        ({"user_agent": "Mozilla/5.0 (compatible; MyBot/2.1)"}, ["/all", "/netweir"]),
        ({"obey_robots": False}, ["/all", "/mybot", "/netweir"]),
    ],
)
def test_the_group_is_chosen_by_the_user_agent(crawl, site, settings, allowed):
    groups = {"*": "/all", "Netweir": "/netweir", "mybot": "/mybot"}
    robots = "".join(f"User-agent: {name}\nDisallow: {path}\n" for name, path in groups.items())
    assert fetched(crawl, site, robots, groups.values(), **settings) == allowed


@pytest.mark.parametrize("seed", range(6))
def test_random_rules_agree_with_protego(crawl, site, seed):
    chance = random.Random(seed)
    # No "?", which protego counts as three bytes when it compares the lengths of rules.
    parts = ["a", "b", "/c", ".pdf", "-1"]
    paths = ["/" + "".join(each) for n in (1, 2, 3) for each in itertools.product(parts, repeat=n)]
    paths = [path for path in paths if not path.startswith("//")]
    lines = ["User-agent: *"]
    for verb in ["Disallow", "Allow"] * 8:
        pattern = chance.choice("ab*") + chance.choice(parts) + chance.choice(["", "*"])
        lines.append(f"{verb}: /{pattern}{chance.choice(['', 'a', 'b$', '.pdf$'])}")
    robots = "\n".join(lines)
    reference = Protego.parse(robots)
    expected = sorted(path for path in paths if reference.can_fetch(site.url + path, "netweir"))
    assert 0 < len(expected) < len(paths)
    assert fetched(crawl, site, robots, paths) == expected, robots


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_missing_or_forbidden_file_allows_everything(crawl, site, status):
    robots = Reply("User-agent: *\nDisallow: /", status)
    assert fetched(crawl, site, robots, ["/a"]) == ["/a"]


def test_a_server_error_closes_the_site(crawl, site):
    site["/robots.txt"], site["/"] = Reply(status=503), "home"
    kind, message = failure_of(crawl, site.url, retries=1)
    assert kind == "robots" and "503" in message
    assert site.paths == [] and len(site.visits) == 2


def test_a_redirected_file_is_obeyed(crawl, site):
    site["/rules"] = "User-agent: *\nDisallow: /a"
    assert fetched(crawl, site, redirect("/rules"), ["/a", "/b"]) == ["/b", "/rules"]


def test_a_redirect_to_a_forbidden_page_is_not_followed(crawl, site):
    site["/b"] = redirect("/a")
    assert fetched(crawl, site, "User-agent: *\nDisallow: /a", ["/b"]) == ["/b"]


def test_a_file_past_every_size_limit_still_has_its_first_rules(crawl, site):
    filler = "# filler\n" * 50_000
    robots = f"User-agent: *\n{filler}Disallow: /a\n{filler * 5}Disallow: /b\n"
    assert fetched(crawl, site, robots, ["/a", "/b"], max_response_size=1000) == ["/b"]


def test_crawl_delay_spaces_the_requests(crawl, site):
    fetched(crawl, site, "User-agent: *\nCrawl-delay: 0.4", ["/a", "/b"])
    robots, _, _, last = site.visits
    assert last.time - robots.time >= 0.8
