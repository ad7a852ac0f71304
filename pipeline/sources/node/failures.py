"""Why a call has no result. Words that are not known here are taken for a node in trouble."""

import re
from dataclasses import dataclass
from typing import Any

NO_SUCH_METHOD = (-32601, -32004)
HISTORY_PRUNED = 4444
_INVALID_PARAMS, _LIMIT_EXCEEDED = -32602, -32005

_REVERTED = re.compile(r"revert|opcode|out ?of ?gas|invalid ?jump|stack|\bE?VM ?(ex|err)", re.I)
_RATE = re.compile(r"rate.?limit|too many requests|per second|\d/s|capacity|throttl|quota", re.I)
_TOO_MUCH = re.compile(r"batch|too (large|big)|size", re.I)
_LIMIT = re.compile(r"limit|credits", re.I)
_ABSENT = re.compile(
    r"not found|unknown block|no header|null round|missing trie|prun|not traceable|not exist", re.I
)
_NOT_OFFERED = re.compile(
    r"(method|debug_\w+|trace_block|eth_\w+)\b.{0,60}\b(not |unsupported|unavailable|disabled)"
    r"|(unsupported|unknown) (rpc )?method|\b(tier|plan)\b|^HTTP 40[1235]",
    re.I,
)


@dataclass(frozen=True)
class Failure:
    cause: str
    code: int | None = None  # of a JSON-RPC error; None if the node gave no answer at all
    is_trouble: bool = False  # it says nothing of the call itself, so a pause may cure it
    is_throttle: bool = False  # trouble that is known to be a limit
    is_wholesale: bool = False  # trouble with the request as a whole
    is_too_much: bool = False  # a smaller batch will do
    is_revert: bool = False  # the contract that was called failed
    is_spent: bool = False  # it has had its retries


Result = bytes | Failure


def told(error: Any) -> tuple[int, str]:
    """Give the code and the message of a JSON-RPC error, however it is shaped."""
    details = error if isinstance(error, dict) else {"message": error}
    code = details["code"] if type(details.get("code")) is int else 0
    return code, str(details.get("message", ""))[:2000]


def classified(cause: str, code: int, message: str) -> Failure:
    # The rest of such a message is the contract's own words, and says nothing of the node.
    if code == 3 or _REVERTED.search(message):
        return Failure(cause, code, is_revert=True)
    is_rate = code == 429 or _RATE.search(message)
    if not is_rate and _TOO_MUCH.search(message):
        return Failure(cause, code, is_too_much=True)
    if is_rate or code == _LIMIT_EXCEEDED or _LIMIT.search(message):
        return Failure(cause, code, is_trouble=True, is_throttle=True)
    is_final = code in (*NO_SUCH_METHOD, HISTORY_PRUNED, _INVALID_PARAMS)
    is_final = is_final or bool(_ABSENT.search(message) or _NOT_OFFERED.search(message))
    return Failure(cause, code, is_trouble=not is_final)


def is_not_offered(failure: Failure) -> bool:
    """Say whether the node refuses the method itself, rather than this one call."""
    if failure.is_throttle or failure.is_revert:
        return False
    return failure.code in NO_SUCH_METHOD or bool(_NOT_OFFERED.search(failure.cause))


def is_absent(failure: Failure) -> bool:
    """Say whether the node answered that it has no such thing."""
    is_clear = not (failure.is_trouble or failure.code == HISTORY_PRUNED or is_not_offered(failure))
    return is_clear and bool(_ABSENT.search(failure.cause))
