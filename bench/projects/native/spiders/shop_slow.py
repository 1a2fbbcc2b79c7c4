import time

from shop import Shop


class SlowShop(Shop):
    """About ten pages a second, as from a polite crawl."""

    name = "shop_slow"

    def parse(self, page):
        time.sleep(0.1)
        yield from super().parse(page)

    def product(self, page):
        time.sleep(0.1)
        yield from super().product(page)
