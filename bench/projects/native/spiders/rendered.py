import netweir
from settings import SETTINGS, SITE


class Rendered(netweir.Spider):
    name = "rendered"
    settings = SETTINGS
    count = 200

    def start(self):
        for n in range(int(self.count)):
            yield netweir.Request(f"{SITE}/index.html?n={n}", browser=True)

    def parse(self, page):
        yield {"name": page.css("h1::text").get(), "reviews": len(page.css("li"))}
