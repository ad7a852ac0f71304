"""One transaction in a terminal. Long lists are summed up unless the whole is asked for."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from pipeline.core.config import GolemConfig
from pipeline.evm.chains import ZERO_ADDRESS
from pipeline.evm.dollars import usd_text
from pipeline.evm.kinds import Kind
from pipeline.evm.names import Names, TokenStore, exact_units, short_hex
from pipeline.evm.names.units import spell_as, told_apart
from pipeline.interfaces.cli.render.calls import CallTree
from pipeline.interfaces.cli.render.labels import label_phrases
from pipeline.interfaces.cli.render.page import Page, Phrase, counted, moment
from pipeline.interfaces.cli.render.queue import kind_phrase, rarity_phrase
from pipeline.query.queue.results import Amount, Explanation, Flow, Log

_PARTIES, _CHANGES, _ROUTES, _WHOLE_LOGS, _EVENTS, _EMITTERS = 10, 6, 20, 8, 12, 3
_WINNERS = 5
_BAR_CELLS = 20
_PAYMENT_GAS = 21_000
_LEAST_SHARE = 0.005
_LONGEST_VALUE = 66
_ADDRESS = re.compile(r"0x[0-9a-f]{40}\b")
_MORE = "--full shows all"

T = TypeVar("T")


def print_explanation(
    case: Explanation, config: GolemConfig, store: TokenStore, *, full: bool = False
) -> None:
    names = Names(config, store)
    told_apart(lambda: _Account(Page(), case, names, full).write()).print()


@dataclass
class _Route:
    """All flows of one asset from one party to another."""

    first: Flow
    total: int = 0
    count: int = 0
    usd: float | None = 0.0  # None once a flow has no price

    @property
    def asset(self) -> tuple[str | None, bool]:
        return self.first.amount.token, self.first.amount.nft


class _Account:
    def __init__(self, page: Page, case: Explanation, names: Names, full: bool) -> None:
        self._page, self._case, self._names, self._full = page, case, names, full
        self._shortened: dict[str, None] = {}
        self._whole = {case.from_address, case.to_address, case.contract_address}

    def write(self) -> Page:
        spell_as(self._case.short)
        self._head()
        self._parties()
        self._why()
        self._delegations()
        self._net()
        self._flows()
        CallTree(self._page, self._case, self._full, self._party, self._amount, self._value).print()
        self._logs()
        self._history()
        self._legend()
        return self._page

    def _head(self) -> None:
        case, line = self._case, self._page.line
        line([(case.hash, "bold cyan")])
        line([(case.summary, "bold")])
        if case.cut:
            line([(case.cut, "yellow")])
        if not case.stored:
            line([("Fetched from the node, scored as if it arrived now, and not stored.", "dim")])
        self._page.gap()
        alert = ("alert", "bold red") if case.alert else None
        muted = (f"muted as {case.muted_by}", "magenta") if case.muted_by else None
        line(
            [
                (f"{case.score:.3f}", "bold"),
                kind_phrase(case.kind),
                rarity_phrase(case.rarity),
                alert,
                muted,
            ],
            lead="Score  ",
        )
        place = f"{case.chain} block {case.block_number}, position {case.tx_index}"
        line([moment(case.time), place], lead="When   ")
        nonce = None if case.nonce is None else f"nonce {case.nonce:,}"
        line([case.from_address, case.names.get(case.from_address), nonce], lead="From   ")
        if case.creates:
            line(["a new contract", case.contract_address], lead="To     ")
        elif case.to_address is None:
            line(["no single callee"], lead="To     ")
        else:
            protocol = None if case.protocol == case.to_address else case.protocol
            line([case.to_address, case.names.get(case.to_address, protocol)], lead="To     ")
        call: list[Phrase] = [
            case.function,
            ("failed", "bold red") if case.status == 0 else "succeeded" if case.status else None,
            None if case.gas_used is None else f"{case.gas_used:,} gas",
            None if case.fee is None else f"fee {self._amount(case.fee)}",
            f"of which {self._amount(case.extra_fee)} beyond gas" if case.extra_fee else None,
        ]
        line(call if any(call) else ["no receipt"], lead="Call   ")
        for label in case.labels:
            line(label_phrases(label), lead="Label  ")

    def _parties(self) -> None:
        case = self._case
        if case.kind != Kind.UNEXPLAINED_GAIN:
            return
        for title, parties in (("Lost", case.losers), ("Gained", case.winners)):
            if parties:
                self._page.heading(title, "leaving out fair exchanges")
            for party in self._first(parties, _WINNERS):
                self._whole.add(party.address)
                usd = "unpriced" if party.usd is None else usd_text(party.usd)
                rest = "and unpriced assets" if party.partial and party.usd else None
                who = [party.address, case.names.get(party.address), (usd, "bold"), rest]
                self._page.line(who, lead="  ", between="  ")
            self._rest(len(parties) - _WINNERS, "more party", "more parties")

    def _why(self) -> None:
        self._page.heading("Why")
        for reason in self._case.reasons:
            self._page.line([reason], lead="  • ")
        shown = [s for s in self._case.signals if self._full or s.share >= _LEAST_SHARE]
        if shown:
            self._page.heading("Signals", "share of the score, and strength from 0 to 1")
        longest = max((len(signal.name) for signal in shown), default=0)
        for signal in shown:
            bar = "█" * round(signal.share * _BAR_CELLS) or "▏"
            lead = f"  {signal.name:{longest}} {signal.share:4.0%}  {signal.strength:.2f}  "
            self._page.line([(bar, "blue")], lead=lead)

    def _delegations(self) -> None:
        delegations = self._case.delegations
        if delegations:
            remark = "by EIP-7702; each holds only if its nonce was the account's"
            self._page.heading("Changes of code", remark)
        for one in self._first(delegations, _PARTIES):
            code = f"takes the code of {one.code_address or 'an unknown address'}"
            phrases: list[Phrase] = [
                one.account or "an unknown account",
                "clears its code" if one.code_address == ZERO_ADDRESS else code,
                (f"(void: {one.void})", "red") if one.void else None,
            ]
            self._page.line(phrases, lead="  ", between=" ")
        self._rest(len(delegations) - _PARTIES, "more delegation")

    def _net(self) -> None:
        case, page = self._case, self._page
        native = self._names.chain(case.chain_id).native
        # A plain payment of 21,000 gas runs no code, and a failure undoes all.
        unseen = case.call_count is None and case.status != 0 and case.gas_used != _PAYMENT_GAS
        if not case.net and not unseen:
            return
        page.heading("Net gain or loss", f"before the fee; wrapped {native} counts as {native}")
        for party in self._first(case.net, _PARTIES):
            self._whole.add(party.address)
            who = [party.address, (party.role or "", "bold"), case.names.get(party.address)]
            page.line(who, lead="  ", between="  ")
            for change in self._first(party.changes, _CHANGES):
                lost = change.raw.startswith("-")
                text = ("" if lost else "+") + self._amount(change)
                page.line([(text, "red" if lost else "green")], lead="      ")
            self._rest(len(party.changes) - _CHANGES, "more asset", lead="      ")
        self._rest(len(case.net) - _PARTIES, "more party", "more parties")
        if unseen:
            note = f"There is no trace, so {native} moved inside calls is unseen."
            page.line([(note, "dim")], lead="  ")

    def _flows(self) -> None:
        flows = self._case.flows
        if not flows:
            return
        summed = not self._full and len(flows) > _ROUTES
        routes = (
            _routes(flows)
            if summed
            else [_Route(f, int(f.amount.raw), 1, f.amount.usd) for f in flows]
        )
        shown = self._heaviest(routes) if summed else routes
        remark = f"{len(flows):,}, summed by route; " if summed else ""
        self._page.heading("Flows", f"{remark}those without a log first, then numbered by log")
        ends = [self._ends(route.first) for route in shown]
        payers, receivers = (max(len(pair[side]) for pair in ends) for side in (0, 1))
        digits = len(str(flows[-1].log or 0))
        for route, (payer, receiver) in zip(shown, ends, strict=True):
            flow = route.first
            amount = msgspec.structs.replace(flow.amount, raw=str(route.total), usd=route.usd)
            token_id = f"#{flow.token_id}" if flow.token_id and route.count == 1 else None
            times = (f"in {route.count:,} flows", "dim") if route.count > 1 else None
            self._page.line(
                [
                    f"{payer:{payers}} → {receiver:{receivers}}",
                    self._amount(amount),
                    token_id,
                    times,
                ],
                lead=(f"  {'' if flow.log is None else flow.log:>{digits}}  ", "dim"),
                between="  ",
            )
        self._rest(len(routes) - len(shown), "smaller route")

    def _heaviest(self, routes: list[_Route]) -> list[_Route]:
        largest: dict[tuple[str | None, bool], int] = defaultdict(lambda: 1)
        for route in routes:
            largest[route.asset] = max(largest[route.asset], route.total)
        weights = [
            r.usd or r.total / largest[r.asset] * (1 if r.first.amount.symbol else 0.5)
            for r in routes
        ]
        kept = sorted(range(len(routes)), key=lambda place: -weights[place])[:_ROUTES]
        return [routes[place] for place in sorted(kept)]

    def _ends(self, flow: Flow) -> tuple[str, str]:
        payer = {"mint": "minted", "wrap": "wrapped"}.get(flow.kind)
        receiver = {"burn": "burned", "unwrap": "unwrapped"}.get(flow.kind)
        return payer or self._party(flow.from_address), receiver or self._party(flow.to_address)

    def _logs(self) -> None:
        logs = self._case.logs
        if not logs:
            self._page.heading("Logs", "unknown: the source had none" if logs is None else "none")
        elif self._full or len(logs) <= _WHOLE_LOGS:
            self._page.heading("Logs")
            for position, log in enumerate(logs):
                title = (f"{self._event(log)} at {self._party(log.address)}", "bold")
                lead = (f"  {position:>{len(str(len(logs) - 1))}}  ", "dim")
                self._page.line([title, *self._arguments(log)], lead=lead, between="  ")
        else:
            self._logs_by_event(logs)

    def _logs_by_event(self, logs: list[Log]) -> None:
        self._page.heading("Logs", f"{len(logs):,}, counted by event; {_MORE}")
        emitters: dict[str, Counter[str]] = defaultdict(Counter)
        for log in logs:
            emitters[self._event(log)][log.address] += 1
        # A named event says more than an unnamed one, however rare it is.
        events = sorted(emitters, key=lambda name: (name.startswith("0x"), -emitters[name].total()))
        named = sum(not name.startswith("0x") for name in events)
        shown = events[: max(_EVENTS, named)]
        longest = max(len(name) for name in shown)
        for name in shown:
            places = [self._party(at) for at, _ in emitters[name].most_common(_EMITTERS)]
            if (others := len(emitters[name]) - _EMITTERS) > 0:
                places.append(f"{others:,} more")
            lead = f"  {emitters[name].total():>{len(str(len(logs)))}}  {name:{longest}}  "
            self._page.line(places, lead=lead, between=", ")
        self._rest(len(events) - len(shown), "more unnamed event")

    def _event(self, log: Log) -> str:
        return log.event or (f"{log.topics[0][:10]}…" if log.topics else "an anonymous event")

    def _arguments(self, log: Log) -> list[str]:
        raw = {f"topic{place}": topic for place, topic in enumerate(log.topics)}
        values = log.arguments if log.arguments is not None else {**raw, "data": log.data}
        return [f"{name}={self._value(value)}" for name, value in values.items()]

    def _value(self, text: str) -> str:
        if self._full:
            return text
        text = _ADDRESS.sub(lambda found: self._party(found[0]), text)
        return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"

    def _history(self) -> None:
        case, page = self._case, self._page
        if case.familiarity is None:
            return
        page.heading("Seen before?")
        for line in case.familiarity.lines:
            page.line([line], lead="  ")
        if not case.similar:
            page.line(["No transaction in an earlier block is close."], lead="  ")
        for earlier in case.similar:
            page.line([(earlier.hash, "cyan")], lead=f"  {earlier.similarity:.2f}  ")
            facts = [
                f"block {earlier.block_number}",
                f"score {earlier.score:.3f}",
                *earlier.shared[:3],
            ]
            page.line([(fact, "dim") for fact in facts], lead=" " * 8)

    def _legend(self) -> None:
        missing = [address for address in self._shortened if address not in self._whole]
        if missing:
            self._page.heading("Addresses", "shortened above")
            self._page.line(sorted(missing), lead="  ", between="  ")
        if self._case.url:
            self._page.gap()
            self._page.line([(self._case.url, "underline")])

    def _party(self, address: str | None) -> str:
        case = self._case
        if address == case.from_address:
            return "sender"
        if address is None or address in (case.to_address, case.contract_address):
            return case.names.get(address or "", "callee")
        told = case.names.get(address) or self._names.address(case.chain_id, address)
        if told == short_hex(address):
            self._shortened[address] = None
        return told

    def _amount(self, amount: Amount) -> str:
        return self._units(amount) + (f" ({usd_text(amount.usd)})" if amount.usd else "")

    def _units(self, amount: Amount) -> str:
        raw, token = int(amount.raw), self._names.token(self._case.chain_id, amount.token)
        if token is None or amount.nft:
            unit = "NFT" if amount.nft else "unit"
            return f"{raw:,} {unit}{'' if abs(raw) == 1 else 's'} of {self._party(amount.token)}"
        whole, point, fraction = exact_units(abs(raw), token.decimals).partition(".")
        return f"{'-' if raw < 0 else ''}{int(whole):,}{point}{fraction} {token.symbol}"

    def _first(self, items: list[T], most: int) -> list[T]:
        return items if self._full else items[:most]

    def _rest(self, count: int, noun: str, plural: str | None = None, *, lead: str = "  ") -> None:
        if count > 0 and not self._full:
            self._page.line([(f"and {counted(count, noun, plural)}; {_MORE}", "dim")], lead=lead)


def _routes(flows: list[Flow]) -> list[_Route]:
    routes: dict[tuple[object, ...], _Route] = {}
    for flow in flows:
        key = flow.kind, flow.from_address, flow.to_address, flow.amount.token, flow.amount.nft
        route = routes.setdefault(key, _Route(flow))
        route.total += int(flow.amount.raw)
        route.count += 1
        usd = flow.amount.usd
        route.usd = None if usd is None or route.usd is None else route.usd + usd
    return list(routes.values())
