import pytest

from pipeline.core.text import decode

ROW = "0x" + "a1b2c3d4" * 5
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WESTERN = ["plain", "café", "Müller’s €5", "ÉÈÀ", "½ µ°±"]
OTHER = ["USD₮0", "攻击者", "взлом", "🚨🚨", "\u200b\xa0x", "a\u202eb"]
SAVED = [(word, name) for word in WESTERN + OTHER for name in UNICODE]
SAVED += [(word, "cp1252") for word in WESTERN]


@pytest.mark.parametrize(("word", "encoding"), SAVED)
def test_a_few_letters_among_hex_come_back_as_they_were_saved(word, encoding):
    for text in (f'[golem]\nname = "{word}"\n', "address,symbol\n" + f"{ROW},{word}\n" * 70):
        assert decode(text.encode(encoding)) == text


def test_line_ends_become_line_feeds_and_the_end_of_file_mark_goes():
    assert decode(b"hash,label\r\nfirst\rsecond\n\x1a") == "hash,label\nfirst\nsecond\n"
    assert decode(b"") == ""
