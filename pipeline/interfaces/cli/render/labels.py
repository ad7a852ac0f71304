"""Labels, classifications, watches and families in a terminal."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TypeVar

from pipeline.evm.names import short_hex
from pipeline.interfaces.cli.render.page import Page, Phrase, counted, moment
from pipeline.learning.labels.authors import is_model
from pipeline.learning.labels.results import Classification, Label, Watch
from pipeline.learning.protocols.summary import Family

_MEMBERS_SHOWN = 8

T = TypeVar("T")


def _printing(write: Callable[[Page, T], None]) -> Callable[[Sequence[T]], None]:
    @wraps(write)
    def print_all(items: Sequence[T]) -> None:
        page = Page()
        for item in items:
            write(page, item)
        page.print()

    return print_all


def label_phrases(label: Label) -> list[Phrase]:
    by = "model-labelled by" if label.author and is_model(label.author) else "by"
    return [
        (label.label, "bold green"),
        ("muted", "magenta") if label.mute else None,
        ("quarantined", "yellow") if label.quarantined else None,
        label.note,
        (f"{by} {label.author}", "dim") if label.author else None,
        (moment(label.time) or "", "dim"),
    ]


@_printing
def print_labels(page: Page, label: Label) -> None:
    page.line([(label.hash, "cyan"), (f"chain {label.chain_id}", "dim")], between="  ")
    page.line(label_phrases(label), lead="  ")


@_printing
def print_classifications(page: Page, answer: Classification) -> None:
    verdict = (answer.label, "bold green") if answer.label else ("unknown", "yellow")
    cosines = ", ".join(f"{name} {cosine:.2f}" for name, cosine in answer.candidates.items())
    page.line([(answer.hash, "cyan"), verdict, (cosines, "dim")], between="  ")


@_printing
def print_watches(page: Page, watch: Watch) -> None:
    where = "every chain" if watch.chain_id is None else f"chain {watch.chain_id}"
    page.line([(watch.address, "cyan"), (where, "dim"), watch.note], between="  ")


@_printing
def print_families(page: Page, family: Family) -> None:
    page.heading(family.name, f"chain {family.chain_id}")
    facts = [
        counted(family.contracts or len(family.members), "member"),
        f"{family.provisional:,} provisional",
        counted(family.transactions, "transaction"),
        f"cohesion {family.cohesion:.2f}",
    ]
    page.line([(fact, "dim") for fact in facts], lead="  ")
    members = [short_hex(name) if name.startswith("0x") else name for name in family.members]
    if len(members) > _MEMBERS_SHOWN:
        members[_MEMBERS_SHOWN:] = ["and more"]
    page.line(members, lead="  ", between=", ")
