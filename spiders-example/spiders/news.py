from urllib.parse import urljoin

import netweir
from settings import SETTINGS, SHOP


class News(netweir.XMLFeedSpider):
    """The shop's RSS feed, node by node."""

    name = "news"
    start_urls = [urljoin(SHOP, "feed.xml")]
    allowed_domains = [SHOP]
    settings = SETTINGS
    itertag = "item"

    def parse_node(self, page: netweir.Page, node: netweir.Selector) -> dict[str, object]:
        return {
            "title": node.xpath("title/text()").get(),
            "author": node.xpath("dc:creator/text()").get(),
        }
