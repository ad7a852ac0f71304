"""A destination on loopback, and a shard to deliver from."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pipeline.core.config import load_config
from pipeline.runtime.engine.stores import open_store
from pipeline.runtime.notify.post import Post
from storage import Alert

HANG = "hang"


class Inbox(ThreadingHTTPServer):
    """Answers with each of `script` in turn, then with `status`. `taken` has the bodies it took."""

    def __init__(self, status=200):
        super().__init__(("127.0.0.1", 0), _Answer)
        self.url = f"http://127.0.0.1:{self.server_port}/s3cret"
        self.apprise_url = self.url.replace("http", "json")
        self.status, self.script = status, []
        self.taken, self.tries, self.headers, self.pings = [], [], [], 0
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()

    @property
    def titles(self):
        return [body["title"] for body in self.taken]

    @property
    def summaries(self):
        return [body.get("summary") or body["message"].split("\n")[0] for body in self.taken]


class _Answer(BaseHTTPRequestHandler):
    def do_POST(self):
        inbox = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = inbox.script.pop(0) if inbox.script else inbox.status
        inbox.headers.append(self.headers)
        inbox.tries.append(time.time())
        if answer == HANG:
            inbox.released.wait()
            return
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        if status < 300:
            inbox.taken.append(body)
        self.send_response(status)
        for name, value in ({"Location": "/elsewhere"} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.server.pings += 1
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def alert(number, **fields):
    usual = {
        "chain_id": 1,
        "hash": f"0x{number:064x}",
        "block_number": number,
        "timestamp": int(time.time()),
        "monitor": "Our bridge",
        "severity": "critical",
        "summary": f"theft {number}",
    }
    return Alert(**usual | fields)


@contextmanager
def delivering(folder, settings, *, path=None, seconds=0):
    """Give a shard's writer and the post that delivers from it."""
    config = load_config(path, flags={"store.data_dir": str(folder / "store")} | settings)
    with open_store(config, create=True).writer(0) as writer:
        post = Post(config)
        try:
            post.attach(0, writer.outboxes)
            yield writer, post
        finally:
            post.close(seconds)
