"""The report of an incident: what happened, who lost, who funded it and where the money went."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

from pipeline.core.moments import moment
from pipeline.evm.account import account_of
from pipeline.evm.account.outcome import Stake
from pipeline.evm.account.phrases import Phrases, counted, listed
from pipeline.evm.dollars import usd_text
from pipeline.evm.kinds import Kind
from pipeline.evm.names.units import spellings
from pipeline.evm.transaction import find_each
from pipeline.query.investigation.dealing import Dealing
from pipeline.query.investigation.history import History
from pipeline.query.investigation.markdown import markdown_of
from pipeline.query.investigation.profile import profile_of
from pipeline.query.investigation.results import End, Profile, Report, Section, Step, Trail
from pipeline.query.investigation.trail import funding_of, trail_of
from pipeline.query.lookalikes.results import Lookalike
from pipeline.query.queue.reader import Reader

_FUNDING_HOPS = 2
_MOST_ROWS = 25
_ADDRESS_LENGTH = 42
_CRUMB = 0.001  # of the largest end
_OLDER = " The actor was active before its first stored transaction, so its funding may be older."
_NEAR = 8  # how many of the actor's transactions the timeline has on each side


def report_of(
    history: History,
    reader: Reader,
    origin: Dealing,
    lookalikes: list[Lookalike] | None,
    *,
    hops: int,
    notes: Sequence[str],
) -> Report:
    writer = _Writer(history, reader, origin)
    actor = profile_of(history, reader, origin.outcome.actor)
    onward = trail_of(history, origin, back=False, hops=hops)
    funding = funding_of(history, origin, _FUNDING_HOPS)
    sections = [
        writer.summary(actor, onward),
        writer.timeline(actor, onward),
        writer.losses(),
        writer.funding(actor, funding),
        writer.trail(onward),
        writer.ends(onward),
        writer.lookalikes(lookalikes),
        writer.notes(onward, notes),
    ]
    sections.append(writer.addresses(sections))
    title = f"Report on {history.chain.name} transaction {origin.row['hash']}"
    return Report(
        hash=origin.row["hash"],
        chain_id=history.chain.id,
        title=title,
        sections=sections,
        markdown=markdown_of(title, sections),
    )


def _left_out(count: int, noun: str) -> list[str]:
    more = count - _MOST_ROWS
    return [f"The table leaves out {counted(more, f'smaller {noun}')}."] if more > 0 else []


def _largest(steps: list[Step]) -> list[Step]:
    """Keep the largest steps, in their order."""
    kept = sorted(range(len(steps)), key=lambda at: -(steps[at].value_usd or 0))[:_MOST_ROWS]
    return [steps[at] for at in sorted(kept)]


def _chief(ends: list[End]) -> list[End]:
    """Pick the ends for the summary, without such crumbs as are left behind to pay for gas."""
    least = _CRUMB * (ends[0].value_usd or 0)
    return [end for end in ends if end.value_usd is None or end.value_usd >= least][:3]


class _Writer:
    def __init__(self, history: History, reader: Reader, origin: Dealing) -> None:
        self._history, self._reader, self._origin = history, reader, origin
        self._names, self._chain = history.names, history.chain
        self._mentioned: dict[str, str] = {}

    def _who(self, address: str | None) -> str:
        if address is None:
            return "no single payer"
        return self._mentioned.setdefault(address, self._names.party(self._chain.id, address))

    def summary(self, actor: Profile, onward: Trail) -> Section:
        origin, row = self._origin, self._origin.row
        account, when = account_of(origin.stored, self._names), moment(row["block_time"])
        who = self._who(actor.address)
        paragraphs = [
            account.summary,
            f"It is in block {row['block_number']}{f', at {when}' if when else ''}. "
            f"Its kind is {(account.kind or 'unknown').replace('_', ' ')}, and its actor is {who}.",
            self._funder(actor) + _OLDER * bool(actor.funding and actor.funding_doubt),
        ]
        if onward.ends:
            ends = [self._end(end) for end in _chief(onward.ends)]
            more = len(onward.ends) - len(ends)
            ends += [f"the rest is in {counted(more, 'other part')}"] * (more > 0)
            paragraphs.append(f"As far as the stored history shows, {'; '.join(ends)}.")
            if missing := self._history.missing(origin.place[0], 1):
                lacking = f"The store lacks {counted(missing, 'block')} from this one on"
                paragraphs[-1] += f" {lacking}, so the money may have moved unseen."
        if others := [e for e in self._near if e.outcome.kind == Kind.UNEXPLAINED_GAIN]:
            which = "The largest" if others[1:] else "It"
            worst = max(others, key=lambda each: each.row["usd"] or 0)
            usd = sum(each.row["usd"] or 0 for each in others)
            total = f" They put {usd_text(usd)} or more at stake." if usd and others[1:] else ""
            paragraphs.append(
                f"The timeline has {counted(len(others), 'other unexplained gain')} by the actor, "
                f"which this report's figures leave out.{total} {which} is {worst.row['hash']}: "
                + account_of(worst.stored, self._names).summary
            )
        reasons = self._reader.read(origin.stored).reasons
        remarks = [f"Golem noticed: {reason}." for reason in reasons]
        return Section(heading="Summary", paragraphs=paragraphs, remarks=remarks)

    def _end(self, end: End) -> str:
        who = self._who(end.address)
        return f"{end.words} " + {
            "rests": f"rests at {who}",
            "hub": f"reached the hub {who}",
            "hop_limit": f"moved on from {who}",
            "burned": "was burned",
        }.get(end.ending, f"reached {who} and was not followed")

    def _funder(self, actor: Profile) -> str:
        step = actor.funding
        if step is None or step.block_number > self._origin.place[0]:
            return "The stored history does not show who funded the actor."
        return (
            f"Within the stored history, the actor was first funded by "
            f"{self._who(step.from_address)}, with {step.words} in block {step.block_number}."
        )

    @cached_property
    def _near(self) -> list[Dealing]:
        """The actor's nearest other transactions."""
        history, origin, actor = self._history, self._origin, self._origin.outcome.actor
        sides = [history.listed(actor, 4 * _NEAR, way, origin.place[0]) for way in (1, -1)]
        sent = [[row for row in rows if row["from_address"] == actor][:_NEAR] for rows in sides]
        return [each for each in history.read([*sent[0], *sent[1]]) if each.place != origin.place]

    def timeline(self, actor: Profile, onward: Trail) -> Section:
        history, origin = self._history, self._origin
        events = {each.row["hash"]: each for each in self._near}
        steps = [*filter(None, [actor.funding]), *_largest(onward.steps)]
        events |= history.known(step.hash for step in steps) | {origin.row["hash"]: origin}
        rows = [
            [
                moment(each.row["block_time"]) or "unknown",
                str(each.place[0]),
                "This transaction: " * (each is origin)
                + account_of(each.stored, self._names).summary,
                each.row["hash"],
            ]
            for each in sorted(events.values(), key=lambda each: each.place)
        ]
        return Section(
            heading="Timeline",
            paragraphs=["The actor's funding and nearest stored transactions, and the trail's."],
            columns=["Time", "Block", "What happened", "Transaction"],
            rows=rows,
        )

    def losses(self) -> Section:
        outcome = self._origin.outcome
        say = Phrases(outcome, self._names)

        def rows(stakes: list[Stake], verb: str, sign: int) -> list[list[str]]:
            return [
                [self._who(stake.address), verb, say.stake(stake, sign).rstrip(",")]
                for stake in stakes[:_MOST_ROWS]
            ]

        remarks = _left_out(len(outcome.losers), "loser") + _left_out(
            len(outcome.winners), "winner"
        )
        if len(outcome.members) > 1 and outcome.own:
            side = listed([self._who(member) for member in outcome.members])
            remarks.append(f"{side} act as one, and count as {self._who(outcome.holder)}.")
        if self._origin.row["call_count"] is None:
            remarks.append(f"It has no trace, so {self._chain.native} paid inside calls is unseen.")
        return Section(
            heading="Losses",
            paragraphs=[
                "These are net changes in this transaction alone, with fair exchanges set aside."
                if outcome.losers
                else "Its transfers show no party that lost, once fair exchanges are set aside."
            ],
            columns=["Party", "Outcome", "Amount"],
            rows=rows(outcome.losers, "lost", -1) + rows(outcome.winners, "gained", 1),
            remarks=remarks,
        )

    def funding(self, actor: Profile, funding: Trail) -> Section:
        paragraphs = [self._funder(actor)]
        if funding.steps:
            paragraphs.append("This is what reached the actor beforehand, the latest first.")
        sources = [
            f"{e.words} came from {self._who(e.address)}; {e.why}." for e in funding.ends[:5]
        ]
        doubts = [actor.funding_doubt] if actor.funding_doubt else []
        return self._steps("Funding", paragraphs, funding, [*sources, *doubts])

    def trail(self, onward: Trail) -> Section:
        if not onward.steps:
            lead = "The transaction shows no gain to follow."
        elif all(step.hash == onward.start for step in onward.steps):
            lead = "No later transfer of what was gained was found."
        else:
            lead = "At each address, the followed value is taken to be the first to leave."
        return self._steps("Trail", [lead], onward, [])

    def _steps(self, heading: str, lead: list[str], trail: Trail, remarks: list[str]) -> Section:
        rows = [
            [
                str(step.hop),
                str(step.block_number),
                self._who(step.from_address),
                "(swapped)" if step.swap else self._who(step.to_address),
                step.words,
                step.hash,
            ]
            for step in _largest(trail.steps)
        ]
        return Section(
            heading=heading,
            paragraphs=lead,
            columns=["Hop", "Block", "From", "To", "Amount", "Transaction"],
            rows=rows,
            remarks=[*_left_out(len(trail.steps), "transfer"), *remarks, *trail.notes],
        )

    def ends(self, onward: Trail) -> Section:
        return Section(
            heading="Where the money rests",
            paragraphs=["Dollars are as of each arrival." if onward.ends else "None was followed."],
            columns=["Address", "Hop", "Amount", "Why the trail ends"],
            rows=[
                [self._who(end.address), str(end.hop), end.words, end.why]
                for end in onward.ends[:_MOST_ROWS]
            ],
            remarks=_left_out(len(onward.ends), "part"),
        )

    def lookalikes(self, found: list[Lookalike] | None) -> Section:
        if found is None:
            return Section(heading="Look-alikes", paragraphs=["They were not searched for."])
        # A rightful withdrawal is as similar to a forged one as can be, so each says what it did.
        stored = find_each(self._history.store, [one.hash for one in found], self._chain.id)
        return Section(
            heading="Look-alikes",
            paragraphs=[] if found else ["The search found no close look-alike on this chain."],
            columns=["Similarity", "Block", "Sender", "What happened", "In common", "Transaction"],
            rows=[
                [
                    f"{one.similarity:.2f}",
                    str(one.block_number),
                    self._who(one.from_address),
                    account_of(whole, self._names).summary,
                    "; ".join(one.shared[:3]),
                    one.hash,
                ]
                for one, whole in zip(found, stored, strict=True)
            ],
        )

    def notes(self, onward: Trail, given: Sequence[str]) -> Section:
        hashes = dict.fromkeys([onward.start, *(step.hash for step in onward.steps)])
        rows = [
            [label.label, label.note or "", label.author or "", tx_hash]
            for tx_hash in hashes
            for label in self._reader.labels.of(self._chain.id, tx_hash)
        ]
        rows += [
            ["watched", watch.note, "", watch.address]
            for watch, _ in self._reader.watches.values()
            if watch.note and watch.address in self._mentioned
            if watch.chain_id in (None, self._chain.id)
        ]
        paragraphs = [note for note in given if note.strip()]
        return Section(
            heading="Analyst's notes",
            paragraphs=paragraphs or ([] if rows else ["There are none."]),
            columns=["Label", "Note", "Author", "On"],
            rows=rows,
        )

    def addresses(self, sections: list[Section]) -> Section:
        """Spell out every address, also those that only a sentence names."""
        lines = [[*one.paragraphs, *one.remarks, *chain(*one.rows)] for one in sections]
        text = " ".join(chain(*lines))
        for address, short in spellings().items():
            if len(address) == _ADDRESS_LENGTH and short in text:
                self._who(address)
        rows = [[called, address] for address, called in self._mentioned.items()]
        return Section(heading="Addresses", columns=["Called", "In full"], rows=rows)
