"""A stand-in for W&B's server, on loopback, that is just enough for the real client."""

import gzip
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

API_KEY = "0" * 40
ENTITY = "team"


class WandbServer(ThreadingHTTPServer):
    """Keeps what it is sent. It answers the fields that are named in `broken` with nonsense."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []  # every request's path, headers and body
        self.runs = defaultdict(dict)  # by id
        self.history = defaultdict(list)  # by run id
        self.sweep = {}
        self.trials = {}  # the parameters that the sweep has yet to hand out, by run id
        self.broken = set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def answer(self, query, variables):
        """Return a GraphQL operation's data, by the first field that it asks for."""
        field = re.search(r"{\s*(\w+)", query)[1]
        if field in self.broken:
            return {field: "nonsense"}
        return getattr(self, f"on_{field}", lambda _: {})(variables)

    def on_viewer(self, variables):
        return {"viewer": {"id": "1", "entity": ENTITY, "username": "user", "teams": {"edges": []}}}

    def on_upsertBucket(self, variables):
        run = self.runs[variables.get("name") or variables["id"]]
        run.update({key: value for key, value in variables.items() if value is not None})
        return {"upsertBucket": {"bucket": self.bucket(run), "inserted": True}}

    def on_model(self, variables):
        """The client asks where a run stopped, to resume it."""
        run = self.runs.get(variables.get("name"))
        return {"model": {"id": "1", "name": variables.get("project"), "bucket": self.bucket(run) if run else None}}

    def on_createRunFiles(self, variables):
        files = [{"name": name, "uploadUrl": f"{self.url}/upload/{name}"} for name in variables["files"]]
        return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}

    def on_project(self, variables):
        """An agent asks for its sweep."""
        return {"project": {"sweep": {"config": yaml.safe_dump(self.sweep), "runs": {"edges": []}}}}

    def on_upsertSweep(self, variables):
        self.sweep = yaml.safe_load(variables["config"])
        project = {"name": variables["projectName"], "entity": {"name": ENTITY}}
        return {"upsertSweep": {"sweep": {"name": "tuning", "project": project}, "configValidationWarnings": []}}

    def on_createAgent(self, variables):
        return {"createAgent": {"agent": {"id": "1"}}}

    def on_agentHeartbeat(self, variables):
        commands = []
        if self.trials:
            run_id, parameters = self.trials.popitem()
            arguments = {key: {"value": value} for key, value in parameters.items()}
            commands.append({"type": "run", "run_id": run_id, "program": self.sweep["program"], "args": arguments})
        return {"agentHeartbeat": {"commands": json.dumps(commands)}}

    def bucket(self, run):
        history = self.history[run["name"]]
        return {
            "id": run["name"],
            "name": run["name"],
            "displayName": run.get("displayName"),
            "config": run.get("config"),
            "tags": run.get("tags"),
            "project": {"id": "1", "name": run["project"], "entity": {"id": "1", "name": ENTITY}},
            "wandbConfig": '{"t": 1}',
            "summaryMetrics": json.dumps(history[-1] if history else {}),
            "historyLineCount": len(history),
            "historyTail": json.dumps([json.dumps(row) for row in history[-1:]]),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
        }

    def stream(self, run_id, update):
        lines = update.get("files", {}).get("wandb-history.jsonl", {}).get("content", [])
        self.history[run_id] += [json.loads(line) for line in lines]
        if "exitcode" in update:
            self.runs[run_id]["exitcode"] = update["exitcode"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        self.server.received.append(f"{self.path}\n{self.headers}\n{body.decode(errors='replace')}")
        reply = {}
        if self.path == "/graphql":
            request = json.loads(body)
            reply = {"data": self.server.answer(request["query"], request.get("variables") or {})}
        elif self.path.endswith("/file_stream"):
            self.server.stream(self.path.split("/")[-2], json.loads(body))
        self.reply(json.dumps(reply).encode())

    do_PUT = do_POST

    def reply(self, content):
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
