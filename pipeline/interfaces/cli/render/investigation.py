"""An address and a trail, for the terminal."""

from pipeline.interfaces.cli.render.page import Page, Phrase, counted, moment
from pipeline.query.investigation.results import AddressName, Profile, Sighting, Step, Trail


def print_names(given: list[AddressName]) -> None:
    page = Page()
    for one in given:
        where = "every chain" if one.chain_id is None else f"chain {one.chain_id}"
        page.line([one.address, (one.name, "bold"), (where, "dim")])
    page.print()


def print_profile(profile: Profile) -> None:
    page = Page()
    page.line([(profile.name, "bold") if profile.name else None, profile.address, profile.chain])
    page.heading("In the stored history", "watched" if profile.watched else "")
    if profile.first_seen is None:
        page.line(["No transaction touches it."], lead="  ")
    else:
        _facts(page, profile)
    if profile.counterparties:
        shown = f"{len(profile.counterparties)} of {profile.counterparty_count:,}"
        page.heading("Counterparties", shown)
    for party in profile.counterparties:
        amounts = (("received", party.received), ("sent", party.sent))
        told = [f"{verb} {words}" for verb, words in amounts if words]
        count = (counted(party.transactions, "transaction"), "dim")
        page.line([_full(profile.names, party.address), *told, count], lead="  ")
    if profile.alerts:
        page.heading("Alerts")
    for alert in profile.alerts:
        told = [alert.summary] if alert.summary else [*alert.reasons[:1]]
        page.line([alert.severity, *told, (alert.hash or "", "dim")], lead="  ")
    if profile.labels:
        page.heading("Labels")
    for label in profile.labels:
        page.line([label.label, label.note, (label.hash, "dim")], lead="  ")
    _finish(page, profile.notes)


def _facts(page: Page, profile: Profile) -> None:
    def fact(title: str, *phrases: Phrase) -> None:
        page.line(phrases, lead=(f"  {title:<13}", "dim"))

    fact("first seen", *_seen(profile.first_seen))
    fact("last seen", *_seen(profile.last_seen))
    if step := profile.funding:
        fact("funded by", _full(profile.names, step.from_address), step.words, *_seen(step))
    else:
        fact("funded by", "not shown")
    if profile.deployment:
        fact("deployed by", _full(profile.names, profile.deployed_by), *_seen(profile.deployment))
    if profile.deployed:
        fact("deployed", *(_full(profile.names, made) for made in profile.deployed))
    fact("totals of", counted(profile.transactions, "transaction"))
    fact("received", profile.received or "nothing seen, dust aside")
    fact("sent", profile.sent or "nothing seen, dust and fees aside")


def print_trail(trail: Trail) -> None:
    page = Page()
    page.heading(f"{'Back' if trail.back else 'Forward'} from", trail.start)
    if not trail.steps:
        page.line(["The stored history shows no value to follow."], lead="  ")
    for step in trail.steps:
        payer = trail.names.get(step.from_address or "", "no single payer")
        way = f"{payer} swapped" if step.swap else f"{payer} → {trail.names[step.to_address]}"
        page.line([(way, "bold"), step.words, *_seen(step)], lead=f"  hop {step.hop}  ")
    if trail.ends:
        page.heading("Where it came from" if trail.back else "Where it ends")
    for end in trail.ends:
        page.line([_full(trail.names, end.address), end.words, end.why], lead=f"  hop {end.hop}  ")
    _finish(page, trail.notes)


def _full(names: dict[str, str], address: str | None) -> str | None:
    """Write an address whole, to be copied, after its name if it has one."""
    name, _, _ = names.get(address or "", "").rpartition(" (")
    return f"{name} {address}" if name else address


def _seen(seen: Sighting | Step | None) -> list[Phrase]:
    return [f"block {seen.block_number}", moment(seen.time), (seen.hash, "dim")] if seen else []


def _finish(page: Page, notes: list[str]) -> None:
    page.gap()
    for note in notes:
        page.line([(note, "dim")])
    page.print()
