"""Fold a call tree to the lines that matter. Every call is counted on exactly one line.

Nothing here recurses, since a trace may be 1,024 calls deep.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from pipeline.evm.transaction import Row

MOST_LINES = 500
_LONGEST_LOOP, _MOST_HOPS, _CALLERS_KEPT = 8, 4, 12
_DELEGATING = ("DELEGATECALL", "CALLCODE")
# `transfer` and `transferFrom`, and how much of their input's text names the parties.
_TRANSFERS = {"0xa9059cbb": 74, "0x23b872dd": 138}


@dataclass(eq=False, slots=True)
class Node:
    call: Row
    parent: "Node | None"
    children: list["Node"] = field(default_factory=list)
    via: list[str] = field(default_factory=list)  # the code that a proxy handed it to
    reenters: bool = False
    size: int = 1  # the calls in one run of it, itself included
    shape: int = 0  # equal for calls that do the same, perhaps with other arguments
    content: int = 0  # equal if the stored arguments are the same too
    repeats: int = 1
    varies: bool = False
    rank: int | None = None  # the order in which lines matter; None if it has no line
    level: int = 0  # how many of its callers have a line
    folded: int = 0  # the calls that its line counts besides itself

    @property
    def account(self) -> str | None:
        side = "from_address" if self.call["call_type"] in _DELEGATING else "to_address"
        account: str | None = self.call[side]
        return account


def fold(calls: list[Row], *, hops: bool = True) -> list[Node]:
    """Choose the lines for calls in pre-order, whose root has its input as the others do."""
    nodes = _tree(calls, hops)
    shapes: dict[object, int] = {}
    for node in reversed(nodes):
        _sum_up(node, shapes)
    candidates = list(_walk(nodes[0]))
    _rank(candidates)
    lines = [node for node in candidates if node.rank is not None]
    for node in lines:
        node.folded = node.size * node.repeats - 1
        above = next((one for one in _callers(node) if one.rank is not None), None)
        if above:
            node.level = above.level + 1
            above.folded -= node.folded + 1
    return lines


def _tree(calls: list[Row], hops: bool) -> list[Node]:
    nodes: list[Node] = []
    stack: list[tuple[int, Node]] = []  # a proxy's hop stands here as the call that it passes on
    running: Counter[str | None] = Counter()
    for call in calls:
        while len(stack) > 1 and stack[-1][0] >= call["depth"]:
            running[stack.pop()[1].account] -= 1
        parent = stack[-1][1] if stack else None
        if hops and parent and _is_hop(call, parent):
            node = parent
            node.via.append(call["to_address"])
            node.size += 1
        else:
            node = Node(call, parent)
            node.reenters = (
                call["call_type"] == "CALL"
                and len(call["input"] or "") > 2
                and call["from_address"] != call["to_address"]
                and running[call["to_address"]] > 0
            )
            nodes.append(node)
            if parent:
                parent.children.append(node)
        running[node.account] += 1
        stack.append((call["depth"], node))
    return nodes


def _is_hop(call: Row, parent: Node) -> bool:
    given, passed = parent.call["input"] or "0x", call["input"] or "0x"
    return (
        call["call_type"] == "DELEGATECALL"
        and call["to_address"] is not None
        and parent.call["call_type"] != "CREATE"
        # A clone appends its own constants. Empty input, though, starts every other.
        and (passed == given or (len(given) >= 10 and passed.startswith(given)))
        and (not call["error"] or bool(parent.call["error"]))
        and len(parent.via) < _MOST_HOPS
    )


def _sum_up(node: Node, shapes: dict[object, int]) -> None:
    call, data = node.call, node.call["input"] or ""
    node.size += sum(child.size for child in node.children)
    kept = [child for child in node.children if not _only_reads(child)]
    own = (call["call_type"], call["to_address"], call["value"], call["error"], *node.via)
    target = data[: _TRANSFERS.get(data[:10], 10)]
    shape = (own, target, node.size, *(child.shape for child in kept))
    node.shape = shapes.setdefault(shape, len(shapes))
    node.content = shapes.setdefault((data, *(child.content for child in kept)), len(shapes))
    node.children = list(_without_repeats(kept))


def _only_reads(node: Node) -> bool:
    return node.call["call_type"] == "STATICCALL" and not node.call["error"]


def _without_repeats(siblings: list[Node]) -> Iterator[Node]:
    """Keep the first round of each loop."""
    shapes, start = [node.shape for node in siblings], 0
    while start < len(siblings):
        length, rounds = _loop_at(shapes, start)
        for place in range(start, start + length):
            first, runs = siblings[place], siblings[place : start + length * rounds : length]
            first.repeats, first.varies = rounds, any(r.content != first.content for r in runs)
            yield first
        start += length * rounds


def _loop_at(shapes: list[int], start: int) -> tuple[int, int]:
    for length in range(1, min(_LONGEST_LOOP, (len(shapes) - start) // 2) + 1):
        body, rounds = shapes[start : start + length], 1
        while shapes[start + rounds * length : start + (rounds + 1) * length] == body:
            rounds += 1
        if rounds > 1:
            return length, rounds
    return 1, 1


def _walk(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        yield node
        waiting.extend(reversed(node.children))


def _callers(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def _rank(candidates: list[Node]) -> None:
    """Let each sort of call take its turn, so that a thousand of one cannot hide another."""
    sorts: dict[str, list[Node]] = defaultdict(list)
    for node in candidates:
        sorts[_sort_of(node)].append(node)
    turns = []
    for sort, nodes in sorts.items():
        nodes.sort(key=lambda node: (-int(node.call["value"]), node.call["depth"]))
        # Ordinary calls near the top tell the story, so they get three turns for one.
        turns += [(at / (3 if sort == "other" else 1), node) for at, node in enumerate(nodes)]
    candidates[0].rank, count = 0, 1
    for _, node in sorted(turns, key=lambda turn: (turn[0], turn[1].call["call_index"])):
        path = [node]
        while len(path) <= _CALLERS_KEPT and (above := path[-1].parent) and above.rank is None:
            path.append(above)
        for step in reversed(path):
            if count == MOST_LINES:
                return
            if step.rank is None:
                step.rank, count = count, count + 1


def _sort_of(node: Node) -> str:
    call = node.call
    if call["call_type"] != "CALL":
        return str(call["call_type"])
    if node.reenters:
        return "reenters"
    if call["value"] != "0":
        return "value"
    return "failed" if call["error"] else "other"
