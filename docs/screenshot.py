"""Redraws inspect.png from synthetic faces. Needs playwright, and Chromium on PATH."""

import asyncio
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import deadpan


async def record(path: Path) -> None:
    faces = deadpan.synthetic_faces()
    model = deadpan.train(faces, features="pixels", k=1, align="none")
    with deadpan.Recording(path) as recording:
        async with deadpan.local(model, network=deadpan.SimulatedNetwork("wan"), sinks=[recording]) as client:
            await client.classify(faces.inputs[0])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        transcript = Path(folder, "smile.transcript")
        html = Path(folder, "page.html")
        asyncio.run(record(transcript))
        deadpan.inspect(transcript, html=html)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1240, "height": 940}, device_scale_factor=1.5)
            page.goto(html.as_uri())
            page.locator(".title", has_text="projection").first.click()
            page.get_by_text("Products").first.click()
            page.mouse.move(0, 0)
            page.screenshot(path=Path(__file__).with_name("inspect.png"))


if __name__ == "__main__":
    main()
