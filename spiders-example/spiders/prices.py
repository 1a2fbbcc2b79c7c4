from urllib.parse import urljoin

import netweir
from settings import SETTINGS, SHOP


class Prices(netweir.CSVFeedSpider):
    """The shop's price list, row by row."""

    name = "prices"
    start_urls = [urljoin(SHOP, "feed.csv")]
    allowed_domains = [SHOP]
    settings = SETTINGS

    def parse_row(self, page: netweir.Page, row: dict[str, str]) -> dict[str, object]:
        return {"upc": row["upc"], "title": row["title"], "price": float(row["price"])}
