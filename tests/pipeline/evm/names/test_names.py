import json
from collections import defaultdict
from fractions import Fraction
from pathlib import Path
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.config import GolemConfig, load_config
from pipeline.core.config.names import NamesConfig
from pipeline.core.errors import ConfigError, InputError
from pipeline.evm.facts.features import FeatureType, event_feature, feature
from pipeline.evm.names import Names, Token, book, exact_units
from pipeline.evm.names.lists import read_abis, read_tokens
from pipeline.evm.names.signatures import parse_declaration
from pipeline.sources.simulated import SIMULATED_CHAIN_ID, world
from tests.pipeline.learning.triage.cases import USDC, batch_of
from tests.support import read_records

TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
MINE = "0x" + "ab" * 20
ABI = [
    {"type": "constructor", "inputs": []},
    {"type": "event", "name": "Hidden", "anonymous": True, "inputs": []},
    {
        "type": "event",
        "name": "Poked",
        "inputs": [{"type": "address", "name": "who", "indexed": True}],
    },
    {
        "type": "function",
        "name": "poke",
        "inputs": [{"type": "tuple[]", "components": [{"type": "uint256"}, {"type": "bytes"}]}],
    },
]
DECLARATIONS = [
    "event Poked(address indexed who)",
    "function poke(tuple(uint a, bytes b)[] calldata items) external returns (bool)",
]


def written(tmp_path, content, name="file"):
    path = tmp_path / name
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def test_topics_and_selectors_come_from_signatures():
    names = Names()
    assert (names.event(TRANSFER), names.function("0x095ea7b3")) == ("Transfer", "approve")
    assert names.feature(event_feature(TRANSFER, 3)) == "emits Transfer"
    assert names.feature(feature(FeatureType.VALUE, 20)) == "value 10 to 100 in the native unit"
    assert names.event("0x" + "00" * 32) is names.function(None) is names.event(None) is None


@given(st.integers(-(2**257), 2**257), st.integers(0, 255))
def test_exact_units_lose_no_digit(amount, decimals):
    assert Fraction(exact_units(amount, decimals)) == Fraction(amount, 10**decimals)


def test_chains_have_units_and_links():
    names = Names()
    assert names.amount(56, None, 15 * 10**17) == "1.5 BNB"
    assert names.amount(56, USDC, 1234) == "1,234 units of 0xa0b8…eb48"
    assert names.amount(SIMULATED_CHAIN_ID, world.VAULT, 5) == "5 units of 0xffff…ffff"
    assert names.chain(8453).link(MINE) == f"https://basescan.org/address/{MINE}"
    assert names.chain(777).link(TRANSFER) is None
    assert names.chain(SIMULATED_CHAIN_ID).wrapped == world.WRAPPED_ETHER


def test_the_users_lists_are_found_beside_the_settings_and_win(tmp_path):
    (tmp_path / "abis").mkdir()
    written(tmp_path / "abis", {"abi": ABI}, "Poker.json")
    written(tmp_path / "abis", {"buildInfo": "elsewhere"}, "Poker.dbg.json")
    written(tmp_path, f"address,symbol,decimals\n{USDC},Dollar,2\n", "tokens.csv")
    written(tmp_path, f"chain_id,address,protocol\n10,{MINE},Theirs\n", "protocols.csv")
    settings = f"""
        [names]
        abis = ["abis"]
        token_lists = ["tokens.csv"]
        protocol_lists = ["protocols.csv"]
        protocols = {{ Ours = ["1:0x{MINE[2:].upper()}"] }}
        chains = [{{ id = 777, native = "LUCK", explorer = "https://scan.example/" }}]
    """
    names = Names(load_config(written(tmp_path, settings, "golem.toml")))
    assert names.function(parse_declaration("poke((uint256,bytes)[])").key) == "poke"
    assert names.amount(1, USDC, 150) == "1.5 Dollar"
    assert [names.name(chain, MINE) for chain in (1, 10, 56)] == ["Ours", "Theirs", None]
    assert names.amount(777, None, 10**18) == "1 LUCK"
    assert names.chain(777).link(TRANSFER) == f"https://scan.example/tx/{TRANSFER}"


@pytest.mark.parametrize(
    "line", ['protocols = { Ours = ["0x12"] }', 'chains = [{ id = 1, explorer = "javascript:x" }]']
)
def test_a_bad_setting_is_refused(tmp_path, line):
    with pytest.raises(ConfigError, match="names"):
        load_config(written(tmp_path, f"[names]\n{line}", "golem.toml"))


def test_a_missing_list_is_named():
    with pytest.raises(InputError, match=r"cannot read no-such\.json"):
        Names(GolemConfig(names=NamesConfig(token_lists=("no-such.json",)))).token(1, USDC)


@pytest.mark.parametrize(
    "content",
    [
        ABI,
        {"contractName": "Poker", "abi": ABI},
        {"output": {"abi": ABI}},
        {"status": "1", "result": json.dumps(ABI)},
        ["constructor(address a)", "error Nope()", *DECLARATIONS],
        "// mine\r\n" + ";\r\n".join(DECLARATIONS),
    ],
)
def test_an_abi_reads_alike_in_every_usual_form(tmp_path, content):
    event, function = read_abis(written(tmp_path, content))
    assert (event.canonical, event.topic_count) == ("Poked(address)", 2)
    assert function.canonical == "poke((uint256,bytes)[])"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no ABI"),
        ({"status": "0", "result": "Contract source code not verified"}, "holds no ABI"),
        ('[\n{"type": ', "line 2: not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ([*ABI, {"name": "f", "inputs": [{"type": "IERC20"}]}], "entry 5: 'IERC20' is not an ABI"),
        ([{"type": "event", "name": "a\x1b"}], "is no name"),
        ([3], "entry 1"),
        ("event Open(address", "line 1: a bracket is not closed"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_abi_names_the_place_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_abis(written(tmp_path, content))


TOKEN = {"chainId": 42161, "address": "0x" + MINE[2:].upper(), "symbol": "AB", "decimals": 0}
NOT_EVM = {**TOKEN, "address": "So11111111111111111111111111111111111111112"}


@pytest.mark.parametrize(
    "content",
    [
        {"name": "A list", "tokens": [TOKEN, NOT_EVM]},
        {"tokens": {MINE: TOKEN}},
        [{**TOKEN, "chainId": "0xa4b1", "decimals": "0"}],
        f"Chain ID;Token Address;Symbol;Decimals\n42.161;{MINE};AB;0,0\n",
        f'chainId,address,name,symbol,decimals\n"42,161",{MINE},"A, B",AB,0.00\n',
    ],
)
def test_a_token_list_reads_alike_in_every_usual_form(tmp_path, content):
    assert read_tokens(written(tmp_path, content)) == {(42161, MINE): Token("AB", 0)}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"decimals": 1.5}, "whole number"),
        ({"decimals": "NaN"}, "whole number"),
        ({"decimals": 256}, "0 to 255"),
        ({"decimals": None}, "decimals is missing"),
        ({"address": "0x12"}, "40 hex digits"),
    ],
)
def test_a_bad_token_names_the_place_and_the_cause(tmp_path, change, cause):
    with pytest.raises(InputError, match=f"token 2: .*{cause}"):
        read_tokens(written(tmp_path, [TOKEN, TOKEN | change]))


@pytest.fixture(scope="module")
def real_logs(real_data):
    files = ("blocks/mainnet", "blocks/other-chains", "labelled/protocols")
    batch = batch_of(r for name in files for r in read_records(real_data / f"{name}.jsonl.gz"))
    counts = batch.transactions["log_count"].fill_null(0).to_numpy()
    chains = batch.transactions["chain_id"].to_numpy().repeat(counts).tolist()
    return list(zip(chains, batch.logs.to_pylist(), strict=True))


def test_most_real_logs_have_a_name(real_logs):
    names = Names()
    assert sum(bool(names.layouts(log["topic0"])) for _, log in real_logs) > 0.8 * len(real_logs)


def test_shipped_decimals_fit_the_real_transfers(real_logs):
    names, amounts = Names(), defaultdict(list)
    for chain_id, log in real_logs:
        token = names.token(chain_id, log["address"])
        if token and log["topic0"] == TRANSFER and (amount := int(log["data"], 16)):
            amounts[chain_id, token.symbol].append(amount / 10**token.decimals)
    usual = {token: median(moved) for token, moved in amounts.items() if len(moved) >= 5}
    assert len(usual) > 40
    # Mistaking 6 decimals for 18 is off by a factor of a trillion.
    assert {token: units for token, units in usual.items() if not 1e-5 < units < 1e9} == {}


def test_no_shipped_protocol_is_the_sender_or_callee_of_a_known_incident(real_data):
    shipped = (Path(book.__file__).parent / "shipped/protocols.csv").read_text()
    for record in read_records(real_data / "labelled/exploits.jsonl.gz"):
        for party in ("from", "to"):
            assert (record["transaction"].get(party) or "none") not in shipped
