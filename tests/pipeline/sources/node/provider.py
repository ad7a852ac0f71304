"""A JSON-RPC server on loopback that plays the faults of real providers."""

import copy
import json
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "k3y-0f-th3-us3r"


@dataclass
class Http:
    """A whole HTTP reply, in place of the honest one."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)


class RpcError(Exception):
    """Raise it with a code and a message."""


def error_reply(code, message):
    return {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}


class Provider(ThreadingHTTPServer):
    """Serves `records`. `on_call(method, params, result)` and `on_batch(replies)` may lie."""

    def __init__(self, records):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.records = copy.deepcopy(records)
        self.url = f"http://127.0.0.1:{self.server_port}/v2/{KEY}"
        self.on_call = lambda method, params, result: result
        self.on_batch = lambda replies: replies
        self.before = lambda method: None  # may block, and holds up only that request
        self.calls = Counter()
        self.fetched = Counter()  # whole blocks, by height
        self.requests = []  # (time, number of calls)
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        calls = request if isinstance(request, list) else [request]
        self.before(calls[0]["method"])
        with self.lock:
            self.requests.append((time.monotonic(), len(calls)))
            replies = self.on_batch([self._reply(call) for call in calls])
        if isinstance(replies, Http):
            return replies
        return Http(body=replies if isinstance(request, list) or not replies else replies[0])

    def _reply(self, call):
        method, params = call["method"], call["params"]
        self.calls[method] += 1
        try:
            if not hasattr(self, method):
                raise RpcError(-32601, f"the method {method} does not exist/is not available")
            result = self.on_call(method, params, copy.deepcopy(getattr(self, method)(*params)))
        except RpcError as error:
            return error_reply(*error.args) | {"id": call["id"]}
        return {"jsonrpc": "2.0", "id": call["id"], "result": result}

    def eth_chainId(self):
        return hex(self.records[0]["chain_id"])

    def eth_getBlockByNumber(self, tag, whole):
        blocks = {record["block"]["number"]: record["block"] for record in self.records}
        block = self.records[-1]["block"] if tag == "latest" else blocks.get(tag)
        if whole:
            self.fetched[int(tag, 16)] += 1
        return block if whole or not block else block | {"transactions": []}

    def eth_getBlockReceipts(self, name):
        named = (r for r in self.records if name in (r["block"]["hash"], r["block"]["number"]))
        return next((record["receipts"] for record in named), None)

    def eth_getTransactionReceipt(self, tx_hash):
        receipts = (receipt for record in self.records for receipt in record["receipts"])
        return next((r for r in receipts if r["transactionHash"] == tx_hash), None)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = self.server.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if reply.status == 0:  # no reply in time
            time.sleep(reply.body)
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in ({"Content-Length": len(body)} | reply.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
