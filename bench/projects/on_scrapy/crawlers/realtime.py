"""ScrapyRT's settings. Left alone, it writes a file of debug lines for every call."""

from scrapyrt.core import CrawlManager


class QuietCrawlManager(CrawlManager):
    def get_project_settings(self):
        settings = super().get_project_settings()
        quiet = {"LOG_ENABLED": False, "LOG_FILE": None, "LOG_LEVEL": "WARNING"}
        settings.setdict(quiet, priority="cmdline")
        return settings


CRAWL_MANAGER = "crawlers.realtime.QuietCrawlManager"
DEBUG = False
