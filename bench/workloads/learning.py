"""Selectors learned from one sample: how right they are, how soon they come, and what they cost."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial

from .. import SOURCE, shop
from ..learning import imitations, manuals, shops
from ..learning.task import Task, sample_of, score
from ..process import Process
from ..programs import OURS, Program
from ..rig import Rig, scratch
from ..workload import Sample, Side, Target, Workload
from .crawls import CPU, Crawl, check_shop

RIGHT = "% of values right"
STOLEN = "another field's"
SLOWEST = "slowest sample, CPU ms"

AUTOSCRAPER = Program("autoscraper", "python", "learners", "autoscraper.txt")
MLSCRAPER = Program("mlscraper", "python", "learners", "mlscraper.txt")
ANSWER = SOURCE / "projects/learners/answer.py"


def examine(tasks: Sequence[Task], program: Program, rig: Rig) -> Sample:
    folder, pages = scratch(), [task.pages() for task in tasks]
    asked = [
        {"values": sample_of(task, own[0]), "pages": [(page.url, page.html) for page in own]}
        for task, own in zip(tasks, pages, strict=True)
    ]
    (folder / "tasks.json").write_text(json.dumps(asked))
    code = f"import runpy; _ = runpy.run_path({str(ANSWER)!r}, run_name='__main__')"
    arguments = ["shell", "-c", code] if program == OURS else ["-c", code]
    env = {"BENCH_TASKS": str(folder), "BENCH_TOOL": program.label}
    with Process(program.label, [rig.commands[program], *arguments], folder, env) as process:
        process.wait()
    answers = json.loads((folder / "answers.json").read_text())
    total: Counter[str] = Counter()
    for task, own, answer in zip(tasks, pages, answers, strict=True):
        tally = score(own[1:], answer["items"])
        print(f"  {task.name}: {share_right(tally):.1f}% right", file=sys.stderr)
        total += tally
    figures = {
        "values": total["right"] + total["wrong"] + total[STOLEN],
        RIGHT: share_right(total),
        STOLEN: total[STOLEN],
        "pages of other kinds": total["other pages"],
        "of those, with an item": total["false items"],
        SLOWEST: 1000 * max(answer["seconds"] for answer in answers),
    }
    # The tools' items differ, which is what the figures are about.
    return Sample(figures, [])


def share_right(tally: Counter[str]) -> float:
    return 100 * tally["right"] / (tally["right"] + tally["wrong"] + tally[STOLEN])


def quality(name: str, title: str, tasks: Sequence[Task]) -> Workload:
    programs = [OURS, AUTOSCRAPER, MLSCRAPER]
    return Workload(
        name,
        title,
        [Side(program.label, program, partial(examine, tasks, program)) for program in programs],
        [
            Target(RIGHT, None, "at least", 98),
            Target(STOLEN, None, "at most", 0),
            Target(SLOWEST, None, "at most", 100),
        ],
        check=lambda _: None,
        most_rounds=1,
    )


def crawl(spider: str, rig: Rig) -> Sample:
    """The sample is learned by the first round, as by a project's first crawl."""
    product = shop.catalogue()[0]
    sample = json.dumps({"path": product.path, "values": product.item()})
    (rig.projects[OURS] / "spiders/sample.json").write_text(sample)
    ran = Crawl(spider, "", "shop", spider, [], check_shop).from_command_line(OURS, rig)
    items = [{name: it for name, it in item.items() if name != "url"} for item in ran.items]
    return Sample(ran.figures, items)


WORKLOADS = [
    quality("learn-manuals", "Learning on the manuals that it was tuned on", manuals.TUNED_ON),
    quality("learn-aside", "Learning on the manuals that were set aside", manuals.SET_ASIDE),
    quality("learn-shops", "Learning on generated shops", shops.SHOPS),
    quality("learn-styles", "Learning on imitations of common platforms", imitations.SITES),
    Workload(
        "shop-samples",
        "The shop, by a sample spider",
        [
            Side("samples", OURS, partial(crawl, "shop_samples")),
            Side("rules, every link", OURS, partial(crawl, "shop_patterns")),
            Side("rules, chosen links", OURS, partial(crawl, "shop_rules")),
        ],
        [
            Target(CPU, f"rules, {links}", "at most", 1.5)
            for links in ("every link", "chosen links")
        ],
        check_shop,
    ),
]
