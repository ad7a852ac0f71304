"""A real node on loopback: Anvil, from PATH or from npm."""

import json
import re
import shutil
import subprocess
import time
import urllib.request
from contextlib import contextmanager

from tests import contracts
from tests.support import ROOT, unavailable

VERSION = "1.7.1"
TRANSFER = "ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
# Answers `transfer(to, amount)` with the ERC-20 event:
# MSTORE(0, CALLDATALOAD(36)); LOG3(0, 32, Transfer, CALLER, CALLDATALOAD(4)); STOP
_TOKEN = f"602435600052600435337f{TRANSFER}60206000a300"
# CODECOPY(0, 11, size); RETURN(0, size)
_DEPLOY = f"0x60{len(_TOKEN) // 2:02x}80600b6000396000f3{_TOKEN}"


def find_anvil():
    cache = ROOT / ".cache" / f"anvil-{VERSION}"
    # The package's own command is a Node wrapper; the program is in its platform's package.
    pattern = "node_modules/@foundry-rs/anvil-*/bin/anvil*"
    if found := shutil.which("anvil") or next(cache.glob(pattern), None):
        return found
    if not shutil.which("npm"):
        unavailable("these tests need `anvil` or `npm` on PATH")
    cache.mkdir(parents=True, exist_ok=True)
    flags = ["--no-package-lock", "--no-save", "--ignore-scripts", "--no-audit", "--prefix", cache]
    command = ["npm", "install", *flags, f"@foundry-rs/anvil@{VERSION}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    return next(cache.glob(pattern), None) or unavailable(
        f"npm gave no Anvil: {done.stderr[-300:]}"
    )


@contextmanager
def started(folder):
    log = folder / "anvil.log"
    command = [find_anvil(), "--host", "127.0.0.1", "--port", "0", "--cache-path", folder]
    with log.open("w") as output, subprocess.Popen(command, stdout=output) as process:
        try:
            deadline = time.monotonic() + 60
            while not (address := re.search(r"Listening on (\S+)\n", log.read_text())):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, "Anvil did not start"
                time.sleep(0.02)
            yield Anvil(f"http://{address[1]}")
        finally:
            process.kill()


class Anvil:
    """Block 1 makes a token; each transfer is then a block of its own."""

    def __init__(self, url):
        self.url = url
        self.sender, self.receiver = self.call("eth_accounts")[:2]
        self.call("evm_setAutomine", False)
        self.token = self.send(data=_DEPLOY)["contractAddress"]

    def call(self, method, *params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        request = urllib.request.Request(
            self.url, body.encode(), {"Content-Type": "application/json"}
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=60) as response:
            reply = json.load(response)
        assert "error" not in reply, reply
        return reply["result"]

    def send(self, **fields):
        tx_hash = self.call(
            "eth_sendTransaction", {"from": self.sender, "gas": "0x50000", **fields}
        )
        self.call("evm_mine")
        return self.call("eth_getTransactionReceipt", tx_hash)

    def deploy(self, name, *arguments, value=0):
        """Make one of tests/contracts, in a block of its own, and give its address."""
        data = contracts.creation(name, *arguments)
        receipt = self.send(data=data, value=hex(value), gas="0x500000")
        assert receipt["status"] == "0x1", receipt
        return receipt["contractAddress"]

    def invoke(self, address, signature, *arguments, **fields):
        """Call a function, such as "pay(address,uint256)", and give the receipt."""
        return self.send(to=address, data=contracts.calldata(signature, *arguments), **fields)

    def transfer(self, *amounts):
        for amount in amounts:
            self.send(to=self.token, data=f"0xa9059cbb{self.receiver[2:]:0>64}{amount:064x}")
