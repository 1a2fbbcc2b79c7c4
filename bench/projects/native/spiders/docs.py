import netweir
from settings import SETTINGS, SITE


class Docs(netweir.Spider):
    name = "docs"
    start_urls = [f"{SITE}/index.html"]
    allowed_domains = ["127.0.0.1"]
    settings = SETTINGS

    def parse(self, page):
        url = page.url.partition("#")[0]  # netweir 0.4 keeps the link's fragment
        if page.status != 200 or not url.endswith(".html"):
            return
        yield {"url": url, "title": page.css("title::text").get()}
        for href in page.css("a::attr(href)").getall():
            if not href.startswith(("mailto:", "news:", "ftp:")):
                yield page.follow(href)
