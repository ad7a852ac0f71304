"""A transaction before it has a place in a block, and the logs it can emit."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pipeline.evm.names.signatures import parse_declaration

ZERO = "0x" + "00" * 20
_PADDING = "0x" + "00" * 12


@cache
def key(declaration: str) -> str:
    """Give an event's topic or a function's selector; a bare 0x key stands for itself."""
    return declaration if declaration.startswith("0x") else parse_declaration(declaration).key


def _words(values: tuple[int | str, ...]) -> str:
    return "".join([f"{v:064x}" if isinstance(v, int) else v[2:].zfill(64) for v in values])


@dataclass
class Call:
    sender: str
    to: str | None
    gas_used: int
    value: int = 0
    input: str = "0x"
    created: str | None = None
    failed: bool = False
    nonce: int | None = None
    logs: list[dict[str, Any]] = field(default_factory=list)

    def calling(self, function: str, *arguments: int | str) -> "Call":
        self.input = key(function) + _words(arguments)
        return self

    def emit(
        self, address: str, event: str, indexed: tuple[int | str, ...], *data: int | str
    ) -> "Call":
        topics = [key(event), *["0x" + _words((topic,)) for topic in indexed]]
        self.logs.append({"address": address, "topics": topics, "data": "0x" + _words(data)})
        return self

    def transfer(self, token: str, payer: str, receiver: str, amount: int) -> "Call":
        event = key("event Transfer(address,address,uint256)")
        topics = [event, _PADDING + payer[2:], _PADDING + receiver[2:]]
        self.logs.append({"address": token, "topics": topics, "data": f"0x{amount:064x}"})
        return self
