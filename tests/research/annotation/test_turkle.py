"""The guide's route with the real Turkle, served on loopback, and with a real browser."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time

import pandas as pd
import pytest

from tests.research.annotation.crowd import AWKWARD, turkle_results
from tests.support import ROOT, cli, free_port, page

pytest.importorskip("turkle")
playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="there is no Chromium")

PASSWORD = "only-for-this-test"
POSTS = AWKWARD | {"Only a fool would say so.": "Only a fool would say so.", "Zorblins lie.": "Zorblins lie."}
ANSWERS = {  # each worker's answer to each of the posts
    "ada": ["neutral", "neutral", "neutral", "abuse", "hate"],
    "bo": ["neutral", "neutral", "abuse", "abuse", "hate"],
    "cy": ["neutral", "neutral", "neutral", "hate", "hate"],
}


@pytest.fixture
def turkle(tmp_path):
    """Start Turkle with the commands of the docs, and give its address."""
    manual = page("annotation.md")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "DJANGO_SUPERUSER_PASSWORD": PASSWORD}
    environment["DJANGO_SETTINGS_MODULE"] = re.search(r"DJANGO_SETTINGS_MODULE=(\S+)", manual)[1]
    migrate, create_admin, serve = (
        [sys.executable, "-m", "django", *shlex.split(line, comments=True)]
        for line in re.findall(r"^django-admin (.*)", manual, re.MULTILINE)
    )
    for command in (migrate, [*create_admin, "--noinput", "--username=admin", "--email=admin@example.org"]):
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    address, log = f"127.0.0.1:{free_port()}", tmp_path / "turkle.log"
    with log.open("w") as output:
        environment["PYTHONUNBUFFERED"] = "1"
        server = subprocess.Popen([*serve, address], cwd=tmp_path, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 60
        while "Starting development server" not in log.read_text():
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield f"http://{address}"
    finally:
        server.terminate()
        server.wait()


@pytest.fixture
def log_in(turkle):
    """Give a function that opens a user's own window on Turkle. The browser can reach no other host."""
    loopback_only = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=loopback_only)

        def open_window(user):
            window = browser.new_page(base_url=turkle)
            window.goto("/login/")
            window.fill("[name=username]", user)
            window.fill("[name=password]", PASSWORD)
            submit(window, window.get_by_role("button", name="Login"))
            return window

        yield open_window
        browser.close()


def submit(window, button):
    with window.expect_navigation():
        button.first.click()


def publish(admin, batch):
    for worker in ANSWERS:
        admin.goto("/admin/auth/user/add/")
        for field, value in {"username": worker, "password1": PASSWORD, "password2": PASSWORD}.items():
            admin.fill(f"[name={field}]", value)
        submit(admin, admin.locator("[name=_save]"))

    admin.goto("/admin/turkle/project/add/")
    admin.fill("[name=name]", "Posts")
    admin.set_input_files("[name=template_file_upload]", batch.with_suffix(".html"))
    playwright.expect(admin.locator("[name=html_template]")).not_to_have_value("")
    submit(admin, admin.locator("[name=_save]"))

    admin.goto("/admin/turkle/batch/add/?project=1")
    admin.fill("[name=name]", "First batch")
    admin.fill("[name=assignments_per_task]", str(len(ANSWERS)))
    admin.set_input_files("[name=csv_file]", batch)
    submit(admin, admin.get_by_role("button", name="Review Batch"))
    submit(admin, admin.get_by_role("button", name="Publish Batch"))


def work(window, answers):
    """Answer task after task, by the text that each post shows, and return those texts."""
    seen = []
    submit(window, window.get_by_role("button", name="Accept next Task"))
    while "/assignment/" in window.url:
        task = window.frame_locator("iframe")
        for post in task.locator("fieldset").all():
            assert not task.locator("form").evaluate("form => form.checkValidity()"), "every post needs an answer"
            seen.append(post.locator(".post").text_content())
            post.get_by_label(answers[seen[-1]]).check()
        submit(window, task.get_by_role("button", name="Submit"))
    return seen


def test_three_workers_label_a_batch_in_turkle(tmp_path, log_in):
    batch, results = tmp_path / "batch.csv", tmp_path / "results.csv"
    pd.DataFrame({"text": list(POSTS)}).to_csv(tmp_path / "posts.csv", index=False)
    cli("annotate", "export", tmp_path / "posts.csv", "-o", batch, "--per-task=3").ok()
    admin = log_in("admin")
    publish(admin, batch)
    for worker, labels in ANSWERS.items():
        seen = work(log_in(worker), dict(zip(POSTS.values(), labels, strict=True)))
        assert sorted(seen) == sorted(POSTS.values())
    admin.goto("/admin/turkle/batch/")
    with admin.expect_download() as download:
        admin.get_by_role("link", name="CSV results").click()
    download.value.save_as(results)

    metrics = cli("annotate", "aggregate", results, "-o", tmp_path / "labelled.csv", "--json").json()
    labelled = pd.read_csv(tmp_path / "labelled.csv", index_col="item").sort_index()
    assert labelled["label"].tolist() == ["neutral", "neutral", "neutral", "abuse", "hate"]
    assert labelled["votes"].tolist() == [3] * len(POSTS)
    assert metrics["before"]["agreement"] == pytest.approx(13 / 15)
    cli("annotate", "workers", results, "-o", tmp_path / "workers.csv").ok()
    assert set(pd.read_csv(tmp_path / "workers.csv")["worker"]) == set(ANSWERS)

    simulated = turkle_results(batch, lambda item: "neutral", tmp_path / "simulated.csv")
    assert simulated.read_bytes().split(b"\n")[0] == results.read_bytes().split(b"\n")[0]
