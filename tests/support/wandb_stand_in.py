"""A small stand-in for W&B's server: `python wandb_stand_in.py FOLDER`, in a network namespace.

It writes all that it receives to FOLDER/state.json, and answers 503 while FOLDER/down exists.
It refuses the run ID as deleted, or as barred, while FOLDER/deleted-ID or FOLDER/barred-ID exists.
"""

import fcntl
import gzip
import json
import socket
import struct
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ADDRESS = "http://127.0.0.1:8765"
ENTITY = "lab"
state = {"runs": {}, "views": [], "uploads": []}
lock = threading.Lock()


class Refusal(Exception):
    """Its arguments are an HTTP status and a message."""


def bucket(name):
    run = state["runs"][name]
    project = {"id": "p", "name": run["project"], "entity": {"id": "e", "name": ENTITY}}
    return {
        "id": name,
        "name": name,
        "displayName": run.get("displayName"),
        "project": project,
        "config": run.get("config", "{}"),
        "summaryMetrics": json.dumps(run["summary"]),
        "historyLineCount": len(run["history"]),
        "eventsLineCount": 0,
        "logLineCount": 0,
        "historyTail": json.dumps([json.dumps(row) for row in run["history"][-1:]]),
        "eventsTail": "[]",
        "tags": run.get("tags", []),
        "wandbConfig": '{"t": 1}',
    }


def graphql(query, variables):
    given = {key: value for key, value in variables.items() if value is not None}
    if "upsertBucket" in query:
        name = given.get("name") or given["id"]
        if (folder / f"deleted-{name}").exists():
            raise Refusal(409, f"run {name} was previously created and deleted; try a new run id")
        if (folder / f"barred-{name}").exists():
            raise Refusal(403, "permission denied")
        inserted = name not in state["runs"]
        state["runs"].setdefault(name, {"history": [], "summary": {}}).update(given)
        return {"upsertBucket": {"bucket": bucket(name), "inserted": inserted}}
    if "RunResumeStatus" in query:
        if (folder / f"deleted-{given['name']}").exists():
            state["runs"].pop(given["name"], None)
        found = bucket(given["name"]) if given["name"] in state["runs"] else None
        project = {"id": "p", "name": given["project"], "entity": {"id": "e", "name": ENTITY}}
        return {"model": project | {"bucket": found}}
    if "createRunFiles" in query:
        files = [{"name": name, "uploadUrl": f"{ADDRESS}/upload/{name}"} for name in given["files"]]
        return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}
    if "upsertView" in query:
        state["views"].append(given)
        return {"upsertView": {"view": {"id": "v", "name": given["name"]}, "inserted": True}}
    viewer = {
        "id": "u",
        "entity": ENTITY,
        "username": ENTITY,
        "flags": "{}",
        "teams": {"edges": []},
    }
    return {"viewer": viewer, "serverInfo": {"features": []}, "project": None}


def file_stream(name, files):
    run = state["runs"][name]
    if history := files.get("wandb-history.jsonl"):
        rows = [json.loads(line) for line in history["content"]]
        run["history"][history["offset"] : history["offset"] + len(rows)] = rows
    if summary := files.get("wandb-summary.json"):
        run["summary"] = json.loads(summary["content"][-1])
    return {"exitcode": None, "limits": {}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if (folder / "down").exists():
            return self.send_error(503)
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        with lock:
            status, answer = 200, {}
            if self.command == "PUT":
                state["uploads"].append(self.path)
            elif self.path.endswith("/file_stream"):
                answer = file_stream(self.path.split("/")[-2], json.loads(body).get("files") or {})
            elif self.path.endswith("/graphql"):
                request = json.loads(body)
                try:
                    answer = {"data": graphql(request["query"], request.get("variables") or {})}
                except Refusal as refusal:
                    status, answer = refusal.args[0], {"errors": [{"message": refusal.args[1]}]}
            publish()
        reply = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        return self.wfile.write(reply)

    do_PUT = do_POST

    def log_message(self, *arguments):
        pass


def publish():
    (folder / "state.partial").write_text(json.dumps(state))
    (folder / "state.partial").replace(folder / "state.json")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    set_flags, up = 0x8914, 0x1  # A new namespace's loopback device starts down.
    fcntl.ioctl(socket.socket(), set_flags, struct.pack("16sH14x", b"lo", up))
    server = ThreadingHTTPServer(("127.0.0.1", 8765), Handler)
    publish()
    server.serve_forever()
