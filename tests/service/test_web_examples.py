"""The Flask and FastAPI programs in the docs, each behind its real web server: pytest -m examples"""

import asyncio
import os
import re
import signal
import sys
from pathlib import Path

import httpx
import pytest
from service_tools import free_port, is_listening, running, serving, until

pytestmark = pytest.mark.examples

PAGE = Path(__file__).resolve().parents[2] / "docs" / "classifying.md"
COMMANDS = {"flask": ("flask", "run"), "fastapi": ("uvicorn", "app:app")}


@pytest.mark.parametrize("framework", COMMANDS)
async def test_an_upload_gets_its_label_and_a_truncated_one_an_error(framework, trained, tmp_path):
    blocks = re.findall(r"```py\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    (program,) = [block for block in blocks if f"from {framework} import" in block]
    assert len(program.splitlines()) < 15
    (tmp_path / "app.py").write_text(program)
    port, photo = free_port(), trained.picture.read_bytes()

    def upload(data):
        return httpx.post(f"http://127.0.0.1:{port}/classify", files={"photo": data}, trust_env=False)

    async with serving(trained.path, "--workers=1") as (_, address):
        command = sys.executable, "-m", *COMMANDS[framework], "--host=127.0.0.1", f"--port={port}"
        async with running(*command, cwd=tmp_path, env=os.environ | {"DEADPAN_ADDRESS": address}) as app:
            await until(lambda: is_listening(port))
            uploads = [photo[: len(photo) // 2], *[photo] * 6]
            truncated, *whole = await asyncio.gather(*(asyncio.to_thread(upload, data) for data in uploads))
            app.send_signal(signal.SIGINT)
            await asyncio.wait_for(app.wait(), 20)
    assert truncated.status_code == 422 and "truncated" in truncated.text
    assert [reply.json()["label"] for reply in whole] == [trained.label] * 6
