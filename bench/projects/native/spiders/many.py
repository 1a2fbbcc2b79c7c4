import netweir
from settings import SETTINGS, SITE


class Many(netweir.Spider):
    name = "many"
    start_urls = [f"{SITE}/index.html"]
    settings = SETTINGS
    count = 1_000_000

    def parse(self, page):
        for n in range(int(self.count)):
            yield {"n": n, "name": f'Lamp "{n}", brass & glass', "price": n / 4}
