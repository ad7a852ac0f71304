"""What left a monitor's addresses in one transaction, set against its limits."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from pipeline.evm.account.outcome import signed
from pipeline.evm.account.phrases import counted
from pipeline.evm.dollars import usd_text
from pipeline.evm.names import Names
from pipeline.evm.transfers import Asset
from pipeline.runtime.monitors.findings import Finding, Subject
from pipeline.runtime.monitors.rules import Rule
from pipeline.runtime.monitors.windows import Outflow, Sum

_MICRO = 10**6  # windows count in whole numbers, so dollars are counted in millionths
_SPANS = (("week", 604_800), ("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1))

Changes = dict[Asset, int]
Add = Callable[[bytes, Outflow, int], Sum]  # counts an outflow in the window of a unit


class _Measure(NamedTuple):
    unit: bytes
    changes: Changes  # those that it counts
    amount: int  # that left, net
    limit: int
    word: Callable[[int], str]


def outflows(rule: Rule, subject: Subject, add: Add) -> Iterator[Finding]:
    """The addresses count as one party, so what moves among them has not left."""
    summed: Counter[Asset] = Counter()
    for address in rule.addresses(subject.chain.id) & subject.net.keys():
        summed.update(subject.net[address])
    changes = {asset: amount for asset, amount in summed.items() if amount}
    counted_asset = rule.asset(subject.chain.id, subject.names) if rule.config.outflow else None
    for measure in _measures(rule, subject, changes, counted_asset):
        total = _counted(measure, subject, add) if rule.window else None
        is_drain = total is not None and total.is_news
        if measure.amount >= measure.limit or is_drain:
            lost, addresses, usd = _loss(rule, subject, measure.changes)
            if total and (is_drain or total.net > measure.amount):
                when = "within one" if total.ends_later else "in the last"
                lost += f" {measure.word(total.net)} has left it {_span(rule.window or 0, when)}."
            sort = f"outflow {measure.unit.decode()}"
            yield Finding(sort, float(measure.amount), lost, addresses, usd, is_urgent=is_drain)
            if measure.unit == b"$":
                # That sentence has told of the unpriced assets too, with an "at least".
                changes = {a: n for a, n in changes.items() if a == counted_asset}
    yield from _unmeasured(rule, subject, changes, counted_asset)


def limits(rule: Rule, chain_id: int, names: Names) -> dict[bytes, int]:
    """Give the limit in each unit that the monitor counts in."""
    found = {}
    if limit := rule.config.outflow_usd:
        found[b"$"] = max(round(limit * _MICRO), 1)
    asset = rule.asset(chain_id, names) if rule.config.outflow else None
    if asset and (token := names.token(chain_id, asset.token)):
        found[b"u"] = rule.raw_limit(token.decimals)
    return found


def _measures(
    rule: Rule, subject: Subject, changes: Changes, asset: Asset | None
) -> Iterator[_Measure]:
    chain_id, names = subject.chain.id, subject.names
    every = limits(rule, chain_id, names)
    if least := every.get(b"$"):
        left = -round((subject.prices.total(changes).usd or 0) * _MICRO)
        yield _Measure(b"$", changes, left, least, lambda amount: usd_text(amount / _MICRO))
    if asset and (least := every.get(b"u")):
        left = -changes.get(asset, 0)
        own = {asset: -left}
        yield _Measure(b"u", own, left, least, lambda n: names.amount(chain_id, asset.token, n))


def _counted(measure: _Measure, subject: Subject, add: Add) -> Sum | None:
    row = subject.row
    # A row stored again may have moved nothing after all, and must then replace its first count.
    if row["block_time"] is None or not (measure.amount or subject.stored.calls):
        return None
    place = row["block_time"], row["block_number"] or 0, row["tx_index"] or 0
    entry = Outflow(*place, row["hash"], row["seq"], str(measure.amount))
    return add(measure.unit, entry, measure.limit)


def _unmeasured(
    rule: Rule, subject: Subject, changes: Changes, counted_asset: Asset | None
) -> Iterator[Finding]:
    """What cannot be held against a limit must not pass for being under it."""
    chain_id, names = subject.chain.id, subject.names
    unknown, cause = {}, f"no price, so it may be over {usd_text(rule.config.outflow_usd or 0)}"
    for asset, amount in signed(changes, -1).items():
        if asset == counted_asset:
            if not names.token(chain_id, asset.token):
                unknown[asset], cause = amount, "no decimals, so it may be over the limit"
        elif rule.config.outflow_usd and subject.prices.usd(asset, amount) is None:
            unknown[asset] = amount
    if not unknown:
        return
    lost, addresses, _ = _loss(rule, subject, unknown)
    text = f"{lost} For that Golem knows {cause}."
    listed = _listed(names, chain_id)
    for asset, amount in unknown.items():
        # Any contract can log a transfer out of any address, and spam tokens do.
        is_listed = asset in (Asset(None), counted_asset) or asset.token in listed
        sort, size = (f"unpriced {asset.token}", -amount) if is_listed else ("unpriced", 0)
        yield Finding(sort, float(size), text, addresses, is_doubtful=not is_listed)


@lru_cache(maxsize=64)
def _listed(names: Names, chain_id: int) -> frozenset[str]:
    return frozenset(row.address for row in names.token_rows(chain_id, ()))


def _loss(
    rule: Rule, subject: Subject, changes: Changes
) -> tuple[str, tuple[str, ...], float | None]:
    """Word a net loss. Also give its parties, the chief receiver first, and its dollars."""
    say, own = subject.say, rule.addresses(subject.chain.id)
    lost, came = signed(changes, -1), signed(changes, 1)
    receivers = _receivers(subject, own, lost)
    text = f"{rule.name} lost {say.worth(lost)}"
    if receivers:
        others = f" and {counted(len(receivers) - 1, 'other')}" * (len(receivers) > 1)
        text += f" to {say.party(receivers[0])}{others}"
    if came:
        text += f", and received {say.worth(came)}"
    payers = sorted(each for each in own if signed(subject.net.get(each, {}), -1))
    usd = subject.prices.total(changes).usd
    return f"{text}.", (*receivers[:5], *payers[:5]), -usd if usd else None


def _receivers(subject: Subject, own: frozenset[str], lost: Changes) -> list[str]:
    """List who ended up with what was lost, largest first, past any contract that handed it on."""
    gains = {}
    for party, changes in subject.net.items():
        got = [(asset, n) for asset, n in changes.items() if n > 0 and asset in lost]
        if got and party not in own:
            usd = sum(subject.prices.usd(asset, amount) or 0 for asset, amount in got)
            gains[party] = usd, max(amount / -lost[asset] for asset, amount in got)
    return sorted(gains, key=lambda party: gains[party], reverse=True)


def _span(seconds: int, when: str) -> str:
    """Word a window.

    >>> _span(3600, "in the last"), _span(5400, "in the last"), _span(7200, "within one")
    ('in the last hour', 'in the last 90 minutes', 'within 2 hours')
    """
    unit, count = next((unit, seconds // size) for unit, size in _SPANS if not seconds % size)
    return f"{when} {unit}" if count == 1 else f"{when.removesuffix(' one')} {count:,} {unit}s"
