"""`similar` on small stores whose right answers are plain to see."""

import itertools
import math
from collections import Counter

import msgspec
import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.core.errors import NotFoundError, UsageError
from pipeline.evm.facts.features import FEATURE_WORTH
from pipeline.query.lookalikes import candidates, ranking
from pipeline.query.lookalikes.candidates import Scope
from pipeline.query.lookalikes.search import Search
from pipeline.sources.simulated import SimulatedChain
from tests.support import read_records

WETH = "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2"
_numbers = itertools.count(1)


def address(number):
    return f"0x{number:040x}"


def call(*, to=0xA, sender=1, selector=0x11, events=((0xE1, 0xA),), block=10, chain=1, gas=90_000):
    """A loose transaction. Each event is its topic and its emitter."""
    number = next(_numbers)
    logs = [
        {"address": address(emitter), "topics": [f"0x{topic:02x}" + "ab" * 31], "data": "0x"}
        for topic, emitter in events
    ]
    transaction = {
        "hash": f"0x{number:064x}",
        "from": address(sender),
        "to": None if to is None else address(to),
        "input": f"0x{selector:08x}",
        "value": "0x0",
        "blockNumber": hex(block),
        "transactionIndex": hex(number),
    }
    receipt = {"status": "0x1", "gasUsed": hex(gas), "logs": logs}
    return {"chain_id": chain, "timestamp": block, "transaction": transaction, "receipt": receipt}


def hash_of(record):
    return record["transaction"]["hash"]


CASES = {
    "query": call(),
    "own twin": call(block=11),
    "twin": call(sender=2, block=9),
    "foreign twin": call(sender=3, block=500, chain=10),
    "same contract": call(sender=4, selector=0x22, events=[(0xE2, 0xA)], block=8),
    "clone": call(sender=5, to=0xB, events=[(0xE1, 0xB)], block=7),
    "loner": call(sender=6, to=0xC, selector=0x33, events=[(0xE3, 0xC)], gas=9_000_000),
}
CROWD = [call(sender=9, to=0x100 + n % 5, selector=0x44, events=[], block=5) for n in range(60)]
NAMES = {hash_of(record): name for name, record in CASES.items()}
QUERY = hash_of(CASES["query"])


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    grimoire = Grimoire(tmp_path_factory.mktemp("similar") / "store", config=GolemConfig())
    grimoire.ingest_records([*CROWD, *CASES.values()])
    return grimoire


def close_names(hits):
    return [NAMES[hit.hash] for hit in hits if hit.close]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["foreign twin", "own twin", "twin", "same contract", "clone"]),
        ({"k": 2}, ["foreign twin", "own twin"]),
        ({"other_senders": True}, ["foreign twin", "twin", "same contract", "clone"]),
        ({"chain_id": 10}, ["foreign twin"]),
        ({"chain_id": 2**62}, []),
        ({"before_block": 9}, ["same contract", "clone"]),
        ({"before_block": 0}, []),
        ({"before_block": 2**70, "k": 1}, ["foreign twin"]),
        ({"ignore_addresses": True}, ["foreign twin", "own twin", "twin", "clone"]),
    ],
)
def test_filters(small, options, expected):
    assert close_names(small.similar(QUERY, **options)) == expected


def test_what_is_shared_is_told_most_telling_first(small):
    hits = {NAMES.get(hit.hash): hit for hit in small.similar(QUERY)}
    assert hits["twin"].similarity == 1
    assert hits["twin"].shared[:3] == [
        "sent to 0x0000…000a",
        "calls 0x00000011",
        "emits the same unnamed event",
    ]
    assert "calls 0x00000011" not in hits["same contract"].shared
    assert hits["clone"].similarity < 0.35 < hits["clone"].behaviour_similarity == 1
    for hit in small.similar(QUERY, ignore_addresses=True):
        assert hit.similarity == hit.behaviour_similarity
        assert not any("0x0000…" in words for words in hit.shared)


def test_a_rare_contract_in_common_outweighs_a_common_one(grimoire):
    common, rare = int(WETH, 16), 0xF00
    query = call(to=1, events=[(0xE1, common), (0xE1, rare)])
    by_rare = call(to=2, events=[(0xE1, 0xF01), (0xE1, rare)], block=1)
    by_common = call(to=3, events=[(0xE1, common), (0xE1, 0xF02)])
    crowd = [call(to=4, selector=0x55, events=[(0xE5, common)]) for _ in range(30)]
    grimoire.ingest_records([query, by_rare, by_common, *crowd])
    first, second = grimoire.similar(hash_of(query), k=2)
    assert (first.hash, second.hash) == (hash_of(by_rare), hash_of(by_common))
    assert "touches 0x0000…0f00" in first.shared
    assert "touches WETH" in second.shared


@pytest.mark.parametrize("k", [3, 60])
def test_the_attacks_on_curve_stand_out_though_they_share_little(real_grimoire, real_data, k):
    records = read_records(real_data / "labelled/exploits.jsonl.gz")
    attacks = [hash_of(record) for record in records if record["incident"].startswith("Curve (")]
    (peth,) = (tx_hash for tx_hash in attacks if tx_hash.startswith("0xa84aa065"))
    hits = real_grimoire.similar(peth, k=k)
    assert all(hit.hash in attacks and hit.close and hit.similarity < 0.3 for hit in hits[:3])
    assert not any(hit.close for hit in hits[5:])
    assert {"takes a flash loan", "removes liquidity"} <= set(hits[0].shared)
    assert not any("emits 0x" in words for hit in hits for words in hit.shared)


def test_two_creations_share_no_callee(grimoire):
    first, second = call(to=None, events=[]), call(to=None, events=[])
    second["receipt"]["contractAddress"] = address(0xD)
    grimoire.ingest_records([first, second])
    (hit,) = grimoire.similar(hash_of(second))
    assert (hit.shared[0], hit.to_address) == ("contract creation", None)
    assert hit.similarity < 1


def test_the_command_prints_json_best_first_for_each_hash(small, golem):
    other = hash_of(CASES["clone"])
    link = f"https://etherscan.io/tx/{other.upper()}"
    result = golem("similar", QUERY, link, QUERY, "-k", 3, "--json", data_dir=small.store.path)
    assert [row["query"] for row in result.rows] == [QUERY] * 3 + [other] * 3
    assert result.rows == msgspec.to_builtins(small.similar([QUERY, other], k=3))
    assert (result.exit_code, result.stderr) == (0, "")


def test_the_command_says_when_nothing_is_close(small, golem):
    loner, path = hash_of(CASES["loner"]), small.store.path
    distant = golem("similar", loner, "-k", 1, data_dir=path)
    assert f"Nothing is close to {loner}: the best match is only 0.0" in distant.stderr
    assert "distant; chain" in distant.stdout
    none = golem("similar", loner, "--chain", 77, "--json", data_dir=path)
    assert (none.exit_code, none.stdout, "Nothing is close" in none.stderr) == (0, "", True)
    close = golem("similar", QUERY, "--other-senders", "--before-block", 10, data_dir=path)
    assert f"1.00  {hash_of(CASES['twin'])}\n" in close.stdout
    assert close.stderr == ""


def test_bad_questions_are_named(small, grimoire, golem):
    with pytest.raises(NotFoundError, match="0x" + "f" * 64):
        small.similar([QUERY, "0x" + "f" * 64])
    with pytest.raises(UsageError, match="k must be"):
        small.similar(QUERY, k=0)
    with pytest.raises(UsageError, match="negative"):
        small.similar(QUERY, before_block=-1)
    assert small.similar([]) == []
    assert (golem("similar", "0x12").exit_code, golem("similar", QUERY).exit_code) == (2, 1)
    assert not grimoire.store.path.exists()


def test_a_transaction_on_two_chains_is_not_its_own_look_alike(grimoire):
    query, other = call(), call(selector=0x22)
    grimoire.ingest_records([query, {**query, "chain_id": 61}, other])
    assert [hit.hash for hit in grimoire.similar(hash_of(query))] == [hash_of(other)]


def test_orphaned_rows_give_way_to_live_ones(grimoire):
    query, live = call(block=1), [call(block=2, selector=0x22) for _ in range(2)]
    grimoire.ingest_records([query, *live, *(call(block=3) for _ in range(40))])
    grimoire.ingest_records([{"chain_id": 1, "retract_above": 2}])
    assert {hit.hash for hit in grimoire.similar(hash_of(query), k=2)} == set(map(hash_of, live))


BLOCKS = list(SimulatedChain(seed=2, transactions_per_block=150).blocks(40))
ASKED = [tx["hash"] for tx in BLOCKS[30]["block"]["transactions"][:25]]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    grimoire = Grimoire(tmp_path_factory.mktemp("simulated") / "store", config=GolemConfig())
    grimoire.ingest_records(BLOCKS[:25])
    grimoire.compact()
    grimoire.ingest_records(BLOCKS[25:])
    return grimoire


def test_similarity_agrees_with_a_pivoted_cosine_worked_by_hand(simulated):
    columns = ["hash", "to_address", "features", "contracts"]
    rows = [row for page in simulated.store.scan(0, columns) for row in page.to_pylist()]
    traits = {
        row["hash"]: {(FEATURE_WORTH[key >> 56], key) for key in row["features"]}
        | {(ranking.CONTRACT_WORTH, key) for key in row["contracts"]}
        | {(ranking.CALLEE_WORTH, callee) for callee in [row["to_address"]] if callee}
        for row in rows
    }
    counts = Counter(trait for own in traits.values() for trait in own)
    weights = {trait: trait[0] * math.log(1 + len(rows) / n) ** 2 for trait, n in counts.items()}
    totals = {tx: sum(map(weights.get, own)) for tx, own in traits.items()}
    for query in ASKED[:8]:
        cosines = {
            tx: sum(map(weights.get, own & traits[query]))
            / math.sqrt((0.75 * totals[tx] + 0.25 * totals[query]) * totals[query])
            for tx, own in traits.items()
            if tx != query
        }
        hits = simulated.similar(query, k=20)
        found = [hit.similarity for hit in hits]
        assert found == pytest.approx(sorted(cosines.values(), reverse=True)[:20], abs=1e-6)
        assert found == pytest.approx([cosines[hit.hash] for hit in hits], abs=1e-6)


def test_answers_depend_on_neither_shards_nor_tiers(simulated, tmp_path):
    store = msgspec.structs.replace(GolemConfig().store, shards=3, spread=3)
    spread = Grimoire(tmp_path, config=msgspec.structs.replace(GolemConfig(), store=store))
    spread.ingest_records(BLOCKS)

    def answers(grimoire):
        return [(hit.hash, hit.similarity, hit.shared) for hit in grimoire.similar(ASKED)]

    assert answers(spread) == answers(simulated)
    spread.compact()
    assert answers(spread) == answers(simulated)


@pytest.mark.parametrize("scope", [Scope(), Scope(before_block=35)])
def test_the_index_proposes_few_rows_and_the_close_ones_among_them(simulated, scope, monkeypatch):
    rows, sizes = simulated.store.find(ASKED).transactions, []
    exact = Search(simulated.store, scope).matches(rows, 5)
    compare = ranking.Pool.similarities
    monkeypatch.setattr(
        ranking.Pool, "similarities", lambda *a: sizes.append(len(a[0].run)) or compare(*a)
    )
    found = Search(simulated.store, scope, exact_rows=0).matches(rows, 5)
    assert max(sizes) < simulated.store.next_seq(0) / 2
    pairs = [p for own, best in zip(found, exact, strict=True) for p in zip(own, best, strict=True)]
    kept = [hit.similarity == best.similarity for hit, best in pairs if best.similarity > 0.3]
    assert len(kept) > 50
    assert sum(kept) >= 0.95 * len(kept)


def test_effort_grows_until_a_filter_is_outrun(grimoire, monkeypatch):
    """One bot holds all the nearest behaviours, and the stranger is behind them."""
    monkeypatch.setattr(candidates, "NEIGHBOURS", 4)
    monkeypatch.setattr("pipeline.query.lookalikes.search.NEIGHBOURS", 4)
    monkeypatch.setattr("pipeline.query.lookalikes.search._ROWS_AN_EFFORT", 1)
    monkeypatch.setattr(candidates, "_BEHAVIOURS_A_FEATURE", 0)
    events = [(topic, 0xA) for topic in range(1, 7)]
    bot = [call(events=events, gas=2**bits) for bits in range(15, 27)]
    stranger = call(sender=2, selector=0x22, events=events[:3])
    crowd = [call(sender=3, selector=n, events=[]) for n in range(100, 200)]
    grimoire.ingest_records([stranger, *bot, *crowd])
    efforts, neighbours = [], candidates.Proposer.neighbours
    monkeypatch.setattr(
        candidates.Proposer, "neighbours", lambda *a: efforts.append(a[2]) or neighbours(*a)
    )
    rows = grimoire.store.find([hash_of(bot[0])]).transactions
    search = Search(grimoire.store, Scope(), other_senders=True, addresses=False, exact_rows=0)
    ((match,),) = search.matches(rows, 1)
    assert (match.row["hash"], efforts) == (hash_of(stranger), [1, 4])
