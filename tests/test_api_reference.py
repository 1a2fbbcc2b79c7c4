"""`/docs` in a real browser."""

import shutil

from playwright.sync_api import expect, sync_playwright


def test_the_specification_can_be_browsed_and_tried_with_nothing_from_elsewhere(serve):
    origin = f"http://127.0.0.1:{serve(empty='').port}"
    asked, troubles = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route(lambda url: not url.startswith(origin), lambda route: route.abort())
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda line: line.type == "error" and troubles.append(line.text))
        page.goto(f"{origin}/docs")
        page.get_by_text("/healthz", exact=True).click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')
    assert troubles == []
    assert all(url.startswith(f"{origin}/") for url in asked)
