import netweir
from settings import SETTINGS, SITE


class Empty(netweir.Spider):
    name = "empty"
    start_urls = [f"{SITE}/page.html"]
    settings = SETTINGS

    def parse(self, page):
        yield {"url": page.url}
