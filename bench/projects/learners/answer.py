"""Has one tool learn each task's sample and read its pages. Run in that tool's own environment."""

import json
import os
import signal
import time
from pathlib import Path

LONGEST_LESSON = 20


def with_ours(url, html, values):
    import netweir

    sample = netweir.Sample(url, values, html=html)
    spider = type("Learner", (netweir.SampleSpider,), {"samples": [sample]})()
    spider.extract(netweir.Page(url, body=""))
    return lambda url, html: spider.extract(netweir.Page(url, body=html))


def by_columns(values, learn_field):
    """For tools that learn one field at a time: a listing's columns are zipped into records."""
    records = values if isinstance(values, list) else [values]
    readers = {}
    for name, first in records[0].items():
        wanted = first if isinstance(first, list) else [record[name] for record in records]
        readers[name] = learn_field(wanted, isinstance(first, list) or records is values)

    def read(url, html):
        found = {name: reader(html) for name, reader in readers.items()}
        if records is values:
            count = max(map(len, found.values()))
            return [{k: v[n] for k, v in found.items() if n < len(v)} for n in range(count)]
        item = {k: v if isinstance(values[k], list) else v[0] for k, v in found.items() if v}
        return [item] if item else []

    return read


def with_autoscraper(url, html, values):
    from autoscraper import AutoScraper

    def learn_field(wanted, many):
        scraper = AutoScraper()
        scraper.build(html=html, wanted_list=wanted)
        if many:
            return lambda html: scraper.get_result_similar(html=html, unique=False, keep_order=True)
        return lambda html: scraper.get_result_exact(html=html)

    return by_columns(values, learn_field)


def with_mlscraper(url, html, values):
    from mlscraper.html import Page
    from mlscraper.samples import Sample, TrainingSet
    from mlscraper.training import train_scraper

    def learn_field(wanted, many):
        lesson = TrainingSet()
        lesson.add_sample(Sample(Page(html.encode()), wanted if many else wanted[0]))
        scraper = attempt(train_scraper, lesson)

        def read(html):
            found = scraper and attempt(scraper.get, Page(html.encode()))
            return (found if many else [found]) if found else []

        return read

    return by_columns(values, learn_field)


def attempt(work, *arguments):
    """What the work gives, or None if it raises or takes too long."""
    signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
    signal.alarm(LONGEST_LESSON)
    try:
        return work(*arguments)
    except Exception:
        return None
    finally:
        signal.alarm(0)


def main():
    folder, answers = Path(os.environ["BENCH_TASKS"]), []
    learn = globals()[f"with_{os.environ['BENCH_TOOL']}"]
    for task in json.loads((folder / "tasks.json").read_text()):
        (url, html), *pages = task["pages"]
        began = time.process_time()
        try:
            read = learn(url, html, task["values"])
        except ValueError as error:
            print(error)
            read = None
        seconds = time.process_time() - began
        items = [read(*page) if read else [] for page in pages]
        answers.append({"seconds": seconds, "items": items})
    (folder / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main()
