"""Copies of requests."""

from netweir import Request

URL = "http://shop.test/"


def test_a_new_body_keeps_the_method_and_brings_its_own_type():
    put = Request(URL, method="PUT", json={"a": 1}).replace(data={"a": 2})
    assert (put.method, put.body) == ("PUT", b"a=2")
    assert put.headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert Request(URL).replace(json={}).method == "POST"


def test_none_takes_a_part_away():
    parts = {"headers": {"A": "b"}, "cookies": {"c": "d"}, "body": "e", "taskid": "f", "timeout": 1}
    parts["proxy"] = "http://proxy.test:1"
    bare = Request(URL, **parts).replace(**dict.fromkeys(parts))
    assert [name for name in parts if getattr(bare, name)] == []
    assert "Authorization" not in Request(URL, auth=("a", "b")).replace(auth=None).headers


def test_a_copy_has_its_own_meta():
    request = Request(URL, meta={"tries": 1}, priority=3)
    copy = request.copy()
    copy.meta["tries"] += 1
    assert (request.meta, copy.meta, copy.priority) == ({"tries": 1}, {"tries": 2}, 3)


def test_of_a_list_of_cookies_those_of_other_domains_are_left_out():
    domains = {"a": ".Shop.test", "b": "www.shop.test", "c": None, "d": "bank.test", "e": "op.test"}
    cookies = [{"name": name, "value": 1, "domain": domain} for name, domain in domains.items()]
    assert [*Request("https://www.shop.test/", cookies=cookies).cookies] == ["a", "b", "c"]
    named = [{"name": "a", "value": 1, "domain": ".bücher.test"}]
    assert [*Request("https://bücher.test/", cookies=named).cookies] == ["a"]
