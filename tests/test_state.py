"""What a journal keeps of a spider: its `state`, and its callbacks by name."""

import netweir
from netweir._building import name_of


def test_a_large_state_is_stored_less_often(project, site):
    site["*"] = "page"
    source = """
        import sys, time

        class Large:
            def __reduce__(self):
                print("stored", file=sys.stderr)
                return bytes, (bytes(20_000_000),)

        class Chain(netweir.Spider):
            start_urls = [SITE + "/0"]
            settings = netweir.Settings(throttle=False, obey_robots=False, checkpoint="saved")

            def parse(self, page):
                self.state.setdefault("large", Large())
                began = self.state.setdefault("began", time.time())
                time.sleep(0.05)
                if time.time() < began + 3:
                    yield page.follow(str(page.depth + 1))
                else:
                    yield {"seconds": time.time() - began}
    """
    project.write("chain.py", source)
    ran = project.run("crawl", "Chain")
    assert ran.status == 0, ran.stderr
    # Once in four seconds, besides those at its start and its end.
    assert 1 <= ran.stderr.count("stored") <= 3 + ran.items[0]["seconds"] // 4


def test_a_callback_is_known_by_any_name_that_the_spider_has_for_it():
    def outside(page):
        pass

    class Shop(netweir.Spider):
        static = staticmethod(outside)
        method = outside

        def replaced(self, page):
            pass

    spider = Shop()
    spider.replaced = lambda page: None
    for name in "static", "method", "replaced":
        assert name_of(spider, getattr(spider, name)) == name
    assert name_of(spider, lambda page: None) is None
