"""TLS and HTTP/2."""

import ssl
from datetime import datetime

import pytest
from support.fetching import failure_of, page_of, raw, spider
from support.proxy import Proxy
from support.tls import secure_site


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    with secure_site(tmp_path_factory.mktemp("nginx")) as secure:
        yield secure


def test_pages_share_one_http2_connection(crawl, secure):
    ran = crawl(spider(*(f"{secure.url}{n}" for n in range(20))), env=secure.trust)
    assert len(ran.items) == 20
    (text,) = set(ran.values("text"))
    assert text.startswith("HTTP/2.0 ")


def test_an_unknown_authority_is_refused_unless_verify_is_off(crawl, secure):
    kind, message = failure_of(crawl, secure.url)
    assert kind == "tls" and "SSL_CERT_FILE" in message
    assert page_of(crawl, secure.url, verify=False)["text"].startswith("HTTP/2.0 ")


def test_a_page_fetched_without_a_check_is_not_recalled_for_a_request_with_one(crawl, secure):
    source = """
class Lax(netweir.Spider):
    allowed_domains = ["localhost"]

    def start(self):
        yield netweir.Request({url!r}, validate_cert={check})

    def parse(self, page):
        yield {{"status": page.status}}
"""
    options = {"cache": ".cache", "obey_robots": False}
    assert crawl(source.format(url=secure.url, check=False), **options).items == [{"status": 200}]
    assert crawl(source.format(url=secure.url, check=True), status=1, **options).items == []


def test_a_certificate_for_another_name_is_refused(crawl, secure):
    kind, message = failure_of(crawl, f"https://127.0.0.1:{secure.port}/", env=secure.trust)
    assert kind == "tls" and "not valid for name" in message


def test_an_expired_certificate_is_refused(crawl, tmp_path):
    with secure_site(tmp_path, not_after=datetime(2020, 1, 1)) as secure:
        kind, message = failure_of(crawl, secure.url, env=secure.trust)
    assert kind == "tls" and "expired" in message


def test_https_to_a_plain_port_says_so(crawl, site):
    # Python's server would wait for the end of a line that the handshake may not have.
    site._server.finish_request = lambda socket, _: (
        socket.recv(65536),
        socket.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n"),
    )
    kind, message = failure_of(crawl, f"https://localhost:{site.port}/")
    assert kind == "tls" and "try http://" in message


def test_without_any_authority_http_works_and_https_says_what_to_do(crawl, site, secure):
    site["/"] = "plain"
    env = {"SSL_CERT_FILE": "/dev/null", "SSL_CERT_DIR": ""}
    assert page_of(crawl, site.url, env=env)["text"] == "plain"
    kind, message = failure_of(crawl, secure.url, env=env)
    assert kind == "tls" and "ca-certificates" in message


def test_a_body_may_end_with_a_close_that_tls_does_not_announce(crawl, site, secure):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(secure.certificate)
    serve = site._server.finish_request

    def serve_securely(socket, address):
        with context.wrap_socket(socket, server_side=True) as wrapped:
            serve(wrapped, address)

    site._server.finish_request = serve_securely
    site["/"] = raw(b"HTTP/1.0 200 OK\r\n\r\nwhole")
    page = page_of(crawl, f"https://localhost:{site.port}/", env=secure.trust)
    assert (page["text"], page["partial"]) == ("whole", False)


@pytest.mark.parametrize(("scheme", "asked"), [("http", "CONNECT"), ("socks5h", "SOCKS")])
def test_https_is_tunnelled_through_a_proxy(crawl, secure, scheme, asked):
    with Proxy(login="me:hunter2") as proxy:
        url = f"{scheme}://me:hunter2@{proxy.address}"
        page = page_of(crawl, secure.url, env=secure.trust, proxy=url)
    assert page["text"].startswith("HTTP/2.0 ") and page["text"].endswith("proxy=")
    assert set(proxy.targets) == {f"{asked} localhost:{secure.port}"}


def test_a_proxy_authorization_header_opens_the_tunnel_and_stays_out_of_it(crawl, secure):
    with Proxy(login="me:pw") as proxy:
        headers = {"Proxy-Authorization": "Basic bWU6cHc="}
        request = {"url": secure.url, "proxy": proxy.url, "headers": headers}
        assert page_of(crawl, request, env=secure.trust)["text"].endswith("proxy=")


def test_a_refused_tunnel_names_the_proxy_and_not_its_password(crawl, secure):
    with Proxy(login="me:right") as proxy:
        kind, message = failure_of(crawl, secure.url, proxy=f"http://me:hunter2@{proxy.address}")
    assert kind == "proxy" and proxy.address in message and "407" in message
    assert "hunter2" not in message
