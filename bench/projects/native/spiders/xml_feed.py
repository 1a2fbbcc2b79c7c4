import netweir
from settings import SETTINGS, SITE


class Nodes(netweir.XMLFeedSpider):
    name = "xml_feed"
    start_urls = [f"{SITE}/feed.xml"]
    settings = SETTINGS
    itertag = "item"
    namespaces = [("g", "http://base.google.com/ns/1.0")]

    def parse_node(self, page, node):
        yield {
            "id": node.xpath("g:id/text()").get(),
            "title": node.xpath("title/text()").get(),
            "price": node.xpath("g:price/text()").get(),
        }
