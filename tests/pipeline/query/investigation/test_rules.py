"""Each rule of a trail and of an address, on a few hand-made transactions."""

import pytest
from markdown_it import MarkdownIt

from pipeline.core.errors import NotFoundError, UsageError
from pipeline.query.investigation.trail import HUB_TRANSACTIONS
from pipeline.sources.simulated import SimulatedChain
from pipeline.sources.simulated.calls import ZERO, Call
from pipeline.sources.simulated.world import DOLLAR, ETHER, WRAPPED_ETHER

A, B, C, D, POOL, ROUTER = ("0x" + digit * 40 for digit in "123456")
USD = 10**6


def pay(payer, receiver, dollars, nonce=0):
    call = Call(payer, DOLLAR, 50_000, nonce=nonce)
    return call.transfer(DOLLAR, payer, receiver, int(dollars * USD))


@pytest.fixture
def chain(grimoire):
    """Store each call in a block of its own, and give the hashes. None skips a block."""

    def store(*calls):
        simulated = SimulatedChain()
        hashes = [f"0x{place + 1:064x}" for place in range(len(calls))]
        blocks = [
            simulated._seal([c or pay(A, A, 0)], [h], 1) for c, h in zip(calls, hashes, strict=True)
        ]
        grimoire.ingest_records([b for b, call in zip(blocks, calls, strict=True) if call])
        return hashes

    return store


def told(trail):
    return [(step.from_address, step.to_address, step.value_usd) for step in trail.steps]


def ends(trail):
    return [(end.address, end.ending, end.value_usd) for end in trail.ends]


def test_no_more_leaves_than_arrived_and_none_before_it_did(chain, grimoire):
    _, start, _, _ = chain(pay(B, D, 70), pay(A, B, 100), pay(B, C, 60), pay(B, D, 5000))
    trail = grimoire.trail(start)
    assert told(trail) == [(A, B, 100), (B, C, 60), (B, D, 40)]
    assert ends(trail) == [(C, "rests", 60), (D, "rests", 40)]


def test_going_back_the_latest_arrivals_explain_a_payment(chain, grimoire):
    *_, start, _ = chain(pay(A, C, 500), pay(B, C, 30), pay(C, D, 100), pay(B, C, 900))
    assert told(grimoire.trail(start, back=True)) == [(C, D, 100), (B, C, 30), (A, C, 70)]


def test_dust_is_no_step_no_counterparty_and_no_funding(chain, grimoire):
    chain(pay(D, B, 0.01), pay(A, B, 100), pay(B, D, 0), pay(B, D, 0.5))
    assert told(grimoire.trail(B)) == []
    profile = grimoire.address(B)
    assert (profile.funded_by, profile.first_seen.block_number) == (A, 1)
    assert ([party.address for party in profile.counterparties], profile.sent_usd) == ([A], None)


def test_what_arrives_after_it_has_acted_is_not_its_funding(chain, grimoire):
    chain(pay(B, C, 5, nonce=7), pay(A, B, 100))
    profile = grimoire.address(B)
    assert profile.funded_by is None
    assert "The address had sent 7 transactions" in profile.notes[0]


@pytest.mark.parametrize("busy", [[pay(C, D, 100, 50_000)], [pay(C, D, 9)] * HUB_TRANSACTIONS])
def test_a_hub_ends_the_trail(chain, grimoire, busy):
    start, *_ = chain(pay(A, C, 100), *busy)
    trail = grimoire.trail(start)
    assert (told(trail), ends(trail)) == ([(A, C, 100)], [(C, "hub", 100)])


def test_money_that_moves_past_the_last_hop_does_not_rest(chain, grimoire):
    start, *_ = chain(pay(A, B, 100), pay(B, C, 100), None, pay(C, D, 80), pay(C, ZERO, 15))
    trail = grimoire.trail(start, hops=1)
    assert ends(trail) == [(C, "hop_limit", 95), (C, "rests", 5)]
    assert (ZERO, "burned", 15) in ends(grimoire.trail(start))
    notes = " ".join(trail.notes)
    assert all(part in notes for part in ("blocks 1 to 5.", "lacks 1 in whole", "no trace for"))


@pytest.mark.parametrize("receiver", [C, None])
def test_a_swap_carries_its_followed_part_to_whoever_gets_the_output(chain, grimoire, receiver):
    swap = Call(B, ROUTER, 90_000).transfer(DOLLAR, B, POOL, 4000 * USD)
    swap.transfer(WRAPPED_ETHER, POOL, receiver or ROUTER, 2 * ETHER)
    if not receiver:
        swap.emit(WRAPPED_ETHER, "event Withdrawal(address,uint256)", (ROUTER,), 2 * ETHER)
    start, _ = chain(pay(A, B, 1000), swap)
    last = grimoire.trail(start).steps[-1]
    assert (last.to_address, last.amount.units) == (receiver or B, "0.5")
    assert last.assumed == (receiver is None)


def test_a_name_prints_everywhere_until_it_is_taken_back(chain, grimoire, golem):
    (start,) = chain(pay(A, B, 100))
    assert golem("address", B, "--name", "Mallory").exit_code == 0
    for command in (["top"], ["explain", start], ["trail", start], ["report", start], ["address"]):
        assert "Mallory" in golem(*command).stdout
    golem("address", B, "--unname")
    assert "Mallory" not in grimoire.explain(start).summary
    with pytest.raises(NotFoundError):
        grimoire.unname_address(B)
    with pytest.raises(UsageError):
        grimoire.name_address(B, "a\x1bb")


def test_names_and_notes_stay_text_in_the_report(chain, grimoire):
    (start,) = chain(pay(A, B, 100))
    name, note = "![x](http://a.b) <b>|`c` *d* &lt;", "# One\n\n1. ~~two~~ \\| _three_"
    grimoire.name_address(B, name)
    grimoire.label(start, "theft", note=note)
    grimoire.watch(B, note=note)
    assert grimoire.address(B).watched
    written = grimoire.report(start, notes=[note, "1. x", "- y", "    z", "---"])
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(written.markdown)
    inline = [part for block in blocks for part in block.children or ()]
    assert {part.type for part in inline} == {"text", "code_inline"}
    assert sum(block.type == "heading_open" for block in blocks) == 1 + len(written.sections)
    texts = [part.content for part in inline]
    assert {name + " (0x2222…2222)", "1. x", "- y", "z", "---"} <= set(texts)
    assert texts.count(" ".join(note.split())) == 3


def test_an_address_is_read_again_when_a_longer_way_reached_it_earlier(chain, grimoire):
    start, *_ = chain(pay(A, B, 100), pay(B, C, 60), pay(C, D, 60), pay(D, POOL, 60), pay(B, D, 40))
    assert ends(grimoire.trail(start)) == [(POOL, "rests", 60), (D, "rests", 40)]


def test_a_summary_leaves_crumbs_to_the_table_and_doubts_an_old_actors_funder(chain, grimoire):
    _, start, _ = chain(pay(D, A, 50), pay(A, B, 100_000, nonce=7), pay(B, C, 99_990))
    summary = " ".join(grimoire.report(start).sections[0].paragraphs)
    assert "rests at 0x3333…3333; the rest is in 1 other part." in summary
    assert "so its funding may be older" in summary


def test_a_report_spells_out_an_address_that_only_its_timeline_names(chain, grimoire):
    start, _ = chain(pay(A, B, 100), pay(A, D, 1, nonce=1))
    *_, alike, _, addresses = grimoire.report(start).sections
    assert D in [address for _, address in addresses.rows]
    assert "What happened" in alike.columns
