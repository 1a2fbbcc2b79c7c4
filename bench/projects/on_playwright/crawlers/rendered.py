"""Told what to wait for, which is quicker than Playwright's wait for an idle network."""

import os

import scrapy
from scrapy_playwright.page import PageMethod


class Rendered(scrapy.Spider):
    name = "rendered"
    count = 200

    async def start(self):
        for n in range(int(self.count)):
            wait = PageMethod("wait_for_selector", "h1", state="attached")
            meta = {"playwright": True, "playwright_page_methods": [wait]}
            yield scrapy.Request(f"{os.environ['BENCH_SITE']}/index.html?n={n}", meta=meta)

    def parse(self, page):
        yield {"name": page.css("h1::text").get(), "reviews": len(page.css("li"))}
