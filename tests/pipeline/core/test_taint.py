import unicodedata

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core import Secret, TaintedString, TaintLabel
from pipeline.core.taint import csv_safe, redact_urls, terminal_safe


@given(st.text(st.characters(categories=["Cc", "Cs", "Zl", "Zp", "Ll"])))
def test_no_control_character_survives(text):
    safe = terminal_safe(text)
    assert safe.isprintable()
    assert terminal_safe(safe) == safe


def test_every_direction_control_is_spelled_out_and_ordinary_text_is_kept():
    kinds = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
    controls = [c for c in map(chr, range(0x3000)) if unicodedata.bidirectional(c) in kinds]
    assert terminal_safe("".join(controls)).count("\\u") == len(controls) == 9
    assert terminal_safe("naïve 代币 [bold]") == "naïve 代币 [bold]"
    assert terminal_safe("a\r\nb", keep_newlines=True) == "a\\r\nb"


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-1+1", "@SUM(A1)", "  =1", "\t1", "＝1"])
def test_a_formula_stays_text(cell):
    assert csv_safe(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["", "-5", "-1.5e-9", "0xab", "a=b"])
def test_other_cells_are_unchanged(cell):
    assert csv_safe(cell) == cell


def test_joining_keeps_the_least_trusted_label():
    user, chain = TaintedString("a", TaintLabel.USER_INPUT), TaintedString("b", "chain_data")
    assert user + chain == TaintedString("ab", TaintLabel.CHAIN_DATA)
    assert ("x" + user).to_json() == {"text": "xa", "taint": "user_input"}
    assert not TaintedString.join(["x", "y"]).is_tainted


def test_a_secret_shows_only_when_revealed():
    secret = Secret("hunter2")
    shown = [str(secret), repr([secret]), f"{secret:>9}", secret.to_json(), "key " + secret]
    assert "hunter2" not in str(shown)
    assert ("key " + secret).reveal() == "key hunter2"
    with pytest.raises(TypeError):
        msgspec.json.encode(secret)


@pytest.mark.parametrize(
    "url", ["wss://u:hunter2@h", "https://h/hunter2", "http://h?k=hunter2", "http://u:a@hunter2@h/"]
)
def test_urls_lose_their_keys(url):
    assert "hunter2" not in redact_urls(f"cannot reach {url}")
