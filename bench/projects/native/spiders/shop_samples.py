import json
from pathlib import Path

import netweir
from settings import SETTINGS, SITE

FILE = Path(__file__).with_name("sample.json")


class ShopSamples(netweir.SampleSpider):
    name = "shop_samples"
    start_urls = [f"{SITE}/index.html"]
    settings = SETTINGS
    follow_patterns = ["/products/", "/c/"]

    @property
    def samples(self):
        sample = json.loads(FILE.read_text())
        return [netweir.Sample(SITE + sample["path"], sample["values"])]
