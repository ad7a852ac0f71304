"""Compile the .sol files of this folder into compiled.json."""

import json
import subprocess

from tests.contracts import COMPILED

request = {
    "language": "Solidity",
    "sources": {p.name: {"content": p.read_text()} for p in sorted(COMPILED.parent.glob("*.sol"))},
    "settings": {
        "optimizer": {"enabled": True},
        "metadata": {"appendCBOR": False},
        "outputSelection": {"*": {"*": ["abi", "evm.bytecode.object"]}},
    },
}
command = ["npx", "--yes", "--package", "solc@0.8.28", "solcjs", "--standard-json"]
printed = subprocess.check_output(command, input=json.dumps(request), text=True)
output = json.loads(printed[printed.index("{") :])
if errors := [e["formattedMessage"] for e in output.get("errors", ()) if e["severity"] == "error"]:
    raise SystemExit("".join(errors))
compiled = {
    name: {
        "constructor": [
            each["type"]
            for entry in contract["abi"]
            if entry["type"] == "constructor"
            for each in entry["inputs"]
        ],
        "code": code,
    }
    for file in output["contracts"].values()
    for name, contract in file.items()
    if (code := contract["evm"]["bytecode"]["object"])
}
COMPILED.write_text(json.dumps(compiled, indent=1) + "\n")
