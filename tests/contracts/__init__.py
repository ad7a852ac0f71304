"""Contracts for tests on Anvil. Their bytecode is committed, so the tests need no compiler.

After changing a .sol file, run `python -m tests.contracts`, which needs npm.
"""

import json
from pathlib import Path

import eth_abi

from pipeline.evm.names.signatures import parse_declaration

COMPILED = Path(__file__).with_name("compiled.json")


def creation(name, *arguments):
    contract = json.loads(COMPILED.read_text())[name]
    return "0x" + contract["code"] + eth_abi.encode(contract["constructor"], arguments).hex()


def calldata(signature, *arguments):
    function = parse_declaration(signature)
    types = [parameter.type for parameter in function.parameters]
    return function.key + eth_abi.encode(types, arguments).hex()
