import netweir
from settings import SETTINGS, SITE


class OnePage(netweir.Spider):
    name = "one_page"
    start_urls = [f"{SITE}/index.html"]
    settings = SETTINGS

    def parse(self, page):
        yield {"status": page.status}
