"""A real server on loopback."""

import re
import time
from contextlib import contextmanager

import requests

from tests.support import Process

KEY = "open-sesame"
GREEK = "Καλημέρα σε όλους τους φίλους μας"
INVISIBLE = "\x07\x08"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Server(Process):
    def __init__(self, folder, *arguments, key=KEY, before=None):
        super().__init__(folder, "serve", *arguments, "--port", 0, env={"MTLHATE_API_KEY": key}, before=before)
        self.key = key

    def log(self):
        return "".join(file.read_text() for file in self.logs if file.exists())

    def wait_until_up(self):
        wait_until(lambda: "Serving" in self.log() or not self.process.is_alive())
        assert self.process.is_alive(), self.log()
        self.url = wait_until(lambda: re.search(r"on (http://127\.0\.0\.1:\d+)\n", self.log()))[1]

    def post(self, path, content=None, **options):
        options.setdefault("headers", {"Authorization": f"Bearer {self.key}"})
        return requests.post(self.url + path, json=content, timeout=60, **options)

    def predict(self, *texts):
        return self.post("/v1/predict", {"texts": texts})

    def get(self, path):
        return requests.get(self.url + path, timeout=60)

    def metric(self, name):
        return float(re.search(rf"^{re.escape(name)} (.+)", self.get("/metrics").text, re.MULTILINE)[1])


@contextmanager
def serving(folder, *arguments, **options):
    server = Server(folder, *arguments, **options)
    try:
        server.wait_until_up()
        yield server
    finally:
        server.process.kill()
        server.process.join()
