"""The feed spiders of ../../native/spiders, word for word."""

import os

from scrapy import spiders

SITE = os.environ["BENCH_SITE"]


class Nodes(spiders.XMLFeedSpider):
    name = "xml_feed"
    start_urls = [f"{SITE}/feed.xml"]
    itertag = "item"
    namespaces = [("g", "http://base.google.com/ns/1.0")]

    def parse_node(self, page, node):
        yield {
            "id": node.xpath("g:id/text()").get(),
            "title": node.xpath("title/text()").get(),
            "price": node.xpath("g:price/text()").get(),
        }


class Rows(spiders.CSVFeedSpider):
    name = "csv_feed"
    start_urls = [f"{SITE}/feed.csv"]

    def parse_row(self, page, row):
        yield {"id": row["id"], "title": row["title"], "price": row["price"]}


class Sitemap(spiders.SitemapSpider):
    name = "sitemap"
    sitemap_urls = [f"{SITE}/sitemap.xml"]
    sitemap_rules = [("/page", "parse")]

    def parse(self, page):
        yield {"id": page.url.rpartition("=")[2]}
