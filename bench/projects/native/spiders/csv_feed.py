import netweir
from settings import SETTINGS, SITE


class Rows(netweir.CSVFeedSpider):
    name = "csv_feed"
    start_urls = [f"{SITE}/feed.csv"]
    settings = SETTINGS

    def parse_row(self, page, row):
        yield {"id": row["id"], "title": row["title"], "price": row["price"]}
