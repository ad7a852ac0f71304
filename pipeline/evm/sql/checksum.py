"""EIP-55 in plain SQL. DuckDB has no Keccak, so this writes out its permutation (FIPS 202).

The state is a list of 25 lanes of 64 bits, where lane (x, y) is item x + 5y.
"""

from pipeline.evm.sql.text import let, listed

_ROUNDS = 24
_LAST_LANE_OF_RATE = 16


def _round_constants() -> list[int]:
    constants, register = [0] * _ROUNDS, 1
    for step in range(7 * _ROUNDS):
        constants[step // 7] |= (register & 1) << (2 ** (step % 7) - 1)
        register = (register << 1) ^ (0x171 if register & 0x80 else 0)
    return constants


def _rotations() -> dict[tuple[int, int], int]:
    offsets, x, y = {(0, 0): 0}, 1, 0
    for step in range(24):
        offsets[x, y] = (step + 1) * (step + 2) // 2 % 64
        x, y = y, (2 * x + 3 * y) % 5
    return offsets


def _lane(number: int) -> str:
    return f"{number}::UBIGINT"


def _rotated(lane: str, bits: int) -> str:
    if not bits:
        return lane
    # DuckDB refuses a shift that overflows, so the high bits are masked off first.
    low = f"({lane} & {_lane(2 ** (64 - bits) - 1)}) << {_lane(bits)}"
    return f"(({low}) | ({lane} >> {_lane(64 - bits)}))"


def _round() -> str:
    """Take the state `s` through one round, whose constant is `k[1]`."""

    def at(name: str, x: int, y: int = 0) -> str:
        return f"{name}[{x % 5 + 5 * y + 1}]"

    def parity(x: int) -> str:
        return "xor(xor(xor({}, {}), xor({}, {})), {})".format(*(at("s", x, y) for y in range(5)))

    theta = [f"xor({at('c', x - 1)}, {_rotated(at('c', x + 1), 1)})" for x in range(5)]
    moved = {
        y + 5 * ((2 * x + 3 * y) % 5): _rotated(f"xor({at('s', x, y)}, {at('d', x)})", bits)
        for (x, y), bits in _rotations().items()
    }
    chi = [
        f"xor({at('b', x, y)}, (~{at('b', x + 1, y)}) & {at('b', x + 2, y)})"
        for y in range(5)
        for x in range(5)
    ]
    chi[0] = f"xor({chi[0]}, k[1])"
    effects = let("c", listed(map(parity, range(5))), listed(theta))
    return let("b", let("d", effects, listed(moved[n] for n in range(25))), listed(chi))


def checksum_address(address: str) -> str:
    """Give the SQL for an address in mixed case; null for text that is no address."""
    state = [f"('0x' || hex(reverse(substr(a, {8 * n + 1}, 8))))::UBIGINT" for n in range(5)]
    state += [_lane(1), *[_lane(0)] * 19]
    state[_LAST_LANE_OF_RATE] = _lane(2**63)
    steps = listed([listed(state), *(f"[{_lane(k)}]" for k in _round_constants())])
    digest = f"list_reduce({steps}, lambda s, k: {_round()})"
    # Lanes are little-endian, and a byte's first digit is its high half.
    high = f"(h[i // 16 + 1] >> (i % 16 // 2 * 8 + 7 - i % 2 * 4)::UBIGINT) & {_lane(1)}"
    letter = f"CASE WHEN ({high}) = 1 THEN upper(a[i + 1]) ELSE a[i + 1] END"
    spelled = f"list_aggregate(list_transform(range(40), lambda i: {letter}), 'string_agg', '')"
    digits = f"nullif(regexp_extract(lower({address}), '^0x([0-9a-f]{{40}})$', 1), '')"
    return let("a", digits, "'0x' || " + let("h", digest, spelled))
