"""The SQL form of `pipeline.evm.transfers`, written from the same two tables.

Every join, group and window has the transaction's key in it, and no subquery is shared, so that a
filter on the hash or the block reaches each scan.
"""

from collections.abc import Callable, Iterable

from pipeline.evm.chains import SYSTEM_LOGGER, ZERO_ADDRESS, Chain
from pipeline.evm.events import PAYING_CALLS, Event, events
from pipeline.evm.facts.keys import MOST_USD
from storage.sql.views import quote, uint256

_KEY = "chain_id, block_number, tx_hash"
_WHERE = "chain_id, block_number, block_time, tx_index, tx_hash"
_NOBODY = quote(ZERO_ADDRESS)
_ZERO, _ONE = "repeat('0', 64)", "lpad('1', 64, '0')"
_NATIVE = "NULL::BIGINT, 'native', NULL::VARCHAR, NULL::BIGNUM"
_ERC20 = events("transfer", form="erc20")


class _Ways:
    """Conditions that hold where a chain's profile names a column's value."""

    def __init__(self, chains: Iterable[Chain]) -> None:
        self._chains = list(chains)

    def among(self, column: str, listed: Callable[[Chain], Iterable[str | int | None]]) -> str:
        cases = []
        for chain in self._chains:
            items = [
                quote(i) if isinstance(i, str) else str(i) for i in listed(chain) if i is not None
            ]
            if items:
                cases.append(f"WHEN {chain.id} THEN {column} IN ({', '.join(items)})")
        return f"coalesce(CASE chain_id {' '.join(cases)} END, false)" if cases else "false"

    def wrapped(self, column: str) -> str:
        return self.among(column, lambda chain: [chain.wrapped])

    def collector(self, column: str) -> str:
        return self.among(column, lambda chain: chain.fee_collectors)

    def emitter(self, field: str) -> str:
        return self.among("address", lambda chain: getattr(chain, field))

    def coin_logger(self) -> str:
        return f"(address = '{SYSTEM_LOGGER}' OR {self.emitter('coin_logs')})"


def transfers_select(chains: Iterable[Chain]) -> str:
    """One row a transfer, read from `transactions`, `logs` and `calls`.

    The columns are chain_id, block_number, block_time, tx_index, tx_hash, log_index, standard,
    token_address, token_id, from_address, to_address, value, call_index, inferred and value_usd.
    """
    ways = _Ways(chains)
    return "\nUNION ALL\n".join(part(ways) for part in (_logged, _minted, _sent, _called))


def _coin_usd(amount: str) -> str:
    usd = f"{amount}::DOUBLE * coin_price"
    return f"CASE WHEN {usd} <= {MOST_USD} THEN {usd} END"


def _fits(event: Event) -> str:
    last = event.topic_count - 1
    tests = [f"topic0 = '{event.topic}'"]
    tests += [f"topic{last} IS NOT NULL"] * (last > 0) + [f"topic{last + 1} IS NULL"] * (last < 3)
    tests += [f"strlen(data) >= {2 + 64 * event.word_count}"] * (event.word_count > 0)
    return f"({' AND '.join(tests)})"


def _word(at: int | str) -> str:
    return f"substr(data, 3 + 64 * ({at}), 64)"


def _told(layouts: list[Event], ways: _Ways, condition: str) -> str:
    """What the logs of these layouts say, with ids and amounts as words."""

    def by_layout(value: Callable[[Event], str]) -> str:
        values = {event: value(event) for event in layouts}
        if len(set(values.values())) == 1:
            return values[layouts[0]]
        return f"CASE {' '.join(f'WHEN {_fits(e)} THEN {v}' for e, v in values.items())} END"

    def argument(name: str, absent: str) -> str:
        def word(event: Event) -> str:
            place = event.places.get(name) or event.places.get(name + "s")
            if place is None:
                return absent
            return f"substr(topic{place.at}, 3)" if place.indexed else _word(place.at)

        return by_layout(word)

    return f"""(SELECT {_KEY}, log_index, address, data, price, price_limit,
        {by_layout(lambda event: quote(event.role))} AS role,
        {by_layout(lambda event: quote(event.form))} AS standard,
        '0x' || substr({argument("from", _ZERO)}, 25) AS payer,
        '0x' || substr({argument("to", _ZERO)}, 25) AS receiver,
        {argument("id", "NULL::VARCHAR")} AS id, {argument("amount", _ONE)} AS amount
    FROM logs WHERE ({" OR ".join(map(_fits, layouts))})
        AND NOT {ways.emitter("fee_logs")} AND {condition})"""


def _plain(ways: _Ways) -> str:
    layouts = [event for event in events("transfer") if "ids" not in event.places]
    coin = f"({ways.coin_logger()} OR {ways.emitter('coin_tokens')})"
    return f"""SELECT {_KEY}, log_index, CASE WHEN NOT coin THEN address END AS address,
        CASE WHEN coin THEN 'native' WHEN early THEN 'erc721' ELSE standard END AS standard,
        payer, receiver, CASE WHEN early THEN amount ELSE id END AS id,
        CASE WHEN early THEN {_ONE} ELSE amount END AS amount, NULL::VARCHAR AS wrapping,
        price, price_limit
    FROM (SELECT *, standard = 'erc20' AND {coin} AS coin,
            standard = 'erc20' AND NOT {coin} AND {ways.emitter("early_nfts")} AS early
        FROM {_told(layouts, ways, f"NOT {ways.emitter('punks')}")})
    WHERE standard <> 'erc20' OR NOT ({ways.collector("receiver")}
        OR (coin AND ({ways.collector("payer")} OR amount = {_ZERO}))
        OR ({ways.wrapped("address")} AND {_NOBODY} IN (payer, receiver)))"""


def _batches(ways: _Ways) -> str:
    def small(word: str) -> str:
        number = f"('0x' || substr({word}, 57))::BIGINT"
        return f"CASE WHEN starts_with({word}, repeat('0', 56)) THEN {number} END"

    layouts = [event for event in events("transfer") if "ids" in event.places]
    return f"""SELECT {_KEY}, log_index, address, standard, payer, receiver,
        unnest(list_transform(range(size), lambda i: {_word("ids // 32 + 1 + i")})),
        unnest(list_transform(range(size), lambda i: {_word("amounts // 32 + 1 + i")})), NULL,
        NULL, NULL
    FROM (SELECT *, {small(_word("ids // 32"))} AS size
        FROM (SELECT *, {small("id")} AS ids, {small("amount")} AS amounts
            FROM {_told(layouts, ways, f"NOT {ways.emitter('punks')}")}))
    WHERE ids % 32 = 0 AND amounts % 32 = 0 AND size = {small(_word("amounts // 32"))}
        AND greatest(ids, amounts) // 32 + size < (strlen(data) - 2) // 64"""


def _wraps(ways: _Ways) -> str:
    burns = ways.among("address", lambda chain: [chain.wrapped] * chain.unwraps_as_burns)
    return f"""SELECT {_KEY}, log_index, address, standard, payer, receiver, id, amount,
        CASE WHEN role <> 'transfer' THEN role WHEN payer = {_NOBODY} THEN 'wrap'
            WHEN {burns} THEN 'unwrap' END, price, price_limit
    FROM {_told([*_ERC20, *events("wrap", "unwrap")], ways, ways.wrapped("address"))}
    WHERE {_NOBODY} IN (payer, receiver)
        AND NOT (role = 'transfer' AND {ways.collector("receiver")})
    QUALIFY role <> 'transfer'
        OR bool_and(role = 'transfer') OVER (PARTITION BY {_KEY}, payer, receiver, amount)"""


def _punks(ways: _Ways) -> str:
    layouts = [event for event in events("transfer", "punk") if event.form != "erc1155"]
    buyer = "CASE WHEN standard = 'erc20' THEN receiver END"
    return f"""SELECT {_KEY}, log_index, address, standard, payer,
        CASE WHEN receiver <> {_NOBODY} THEN receiver
            WHEN min({buyer}) OVER sales = max({buyer}) OVER sales THEN min({buyer}) OVER sales END,
        id, amount, NULL, NULL, NULL
    FROM {_told(layouts, ways, ways.emitter("punks"))}
    WINDOW sales AS (PARTITION BY {_KEY}, address, payer) QUALIFY standard <> 'erc20'"""


def _succeeded(ways: _Ways) -> str:
    """The transactions that did not fail, each with those whom its coin logs show paying."""
    return f"""(SELECT {_WHERE}, from_address AS sender, to_address AS callee, contract_address,
        value AS sent, coin_price, traced, coin_payers
    FROM (SELECT *, hash AS tx_hash FROM transactions WHERE status IS DISTINCT FROM 0)
    LEFT JOIN (SELECT {_KEY}, list(payer) AS coin_payers
        FROM {_told(_ERC20, ways, ways.coin_logger())}
        WHERE amount <> {_ZERO} AND NOT {ways.collector("payer")}
            AND NOT {ways.collector("receiver")}
        GROUP BY {_KEY}) USING ({_KEY}))"""


def _logged(ways: _Ways) -> str:
    told = "\n    UNION ALL ".join(f"({part(ways)})" for part in (_plain, _batches, _wraps, _punks))
    paid = f"sent > 0::BIGNUM AND {ways.wrapped('callee')}"
    unseen = f"""wrapping IS NOT NULL AND NOT traced AND coin_payers IS NULL AND amount <> {_ZERO}
        AND NOT (wrapping = 'wrap' AND coalesce({paid}, false))"""
    return f"""SELECT {_WHERE}, log_index,
    CASE WHEN inferred THEN 'native' ELSE standard END AS standard,
    CASE WHEN NOT inferred THEN address END AS token_address, {uint256("id", "")} AS token_id,
    CASE WHEN NOT inferred THEN payer WHEN wrapping = 'wrap' THEN receiver ELSE address END
        AS from_address,
    CASE WHEN NOT inferred THEN receiver WHEN wrapping = 'wrap' THEN address ELSE payer END
        AS to_address,
    units AS value, NULL::INTEGER AS call_index, inferred,
    CASE WHEN standard = 'native' THEN {_coin_usd("units")}
        WHEN units::DOUBLE <= price_limit THEN units::DOUBLE * price END AS value_usd
FROM (SELECT *, unnest(CASE WHEN {unseen} THEN [false, true] ELSE [false] END) AS inferred,
        {uint256("amount", "")} AS units
    FROM ({told}) JOIN {_succeeded(ways)} USING ({_KEY}))"""


def _minted(ways: _Ways) -> str:
    minting = ways.among("tx_type", lambda chain: chain.minting_types)
    return f"""SELECT {_WHERE}, {_NATIVE}, {_NOBODY}, from_address, minted, NULL, false,
    {_coin_usd("minted")}
FROM (SELECT *, hash AS tx_hash, CASE WHEN {minting} THEN value ELSE mint END AS minted
    FROM transactions) WHERE minted > 0::BIGNUM"""


def _sent(ways: _Ways) -> str:
    return f"""SELECT {_WHERE}, {_NATIVE}, sender, coalesce(callee, contract_address, called), sent,
    NULL, false, {_coin_usd("sent")}
FROM {_succeeded(ways)} LEFT JOIN
    (SELECT {_KEY}, to_address AS called, reverted FROM calls WHERE call_index = 0) USING ({_KEY})
WHERE sent > 0::BIGNUM AND reverted IS NOT true
    AND list_contains(coin_payers, sender) IS NOT true"""


def _called(ways: _Ways) -> str:
    return f"""SELECT {_WHERE}, {_NATIVE}, from_address, to_address, value, call_index, false,
    {_coin_usd("value")}
FROM (SELECT {_KEY}, call_index, from_address, to_address, value FROM calls
    WHERE call_index > 0 AND call_type IN {PAYING_CALLS} AND NOT reverted AND value > 0::BIGNUM)
JOIN {_succeeded(ways)} USING ({_KEY}) WHERE coin_payers IS NULL"""
