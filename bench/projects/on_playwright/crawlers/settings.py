import shutil

SPIDER_MODULES = ["crawlers.rendered"]
CONCURRENT_REQUESTS = CONCURRENT_REQUESTS_PER_DOMAIN = 32
LOG_LEVEL = "WARNING"
MEMUSAGE_ENABLED = REMOTE_CONTROL_ENABLED = TELNETCONSOLE_ENABLED = False

DOWNLOAD_HANDLERS = {"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"}
PLAYWRIGHT_MAX_PAGES_PER_CONTEXT = 4
PLAYWRIGHT_LAUNCH_OPTIONS = {
    "executable_path": shutil.which("chromium"),
    "args": ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
}
