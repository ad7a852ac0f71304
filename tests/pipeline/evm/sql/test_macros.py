import random

from Crypto.Hash import keccak

from tests.storage.rig import rows


def checksummed(address):
    digest = keccak.new(digest_bits=256, data=address[2:].encode()).hexdigest()
    return "0x" + "".join(
        a.upper() if d > "7" else a for a, d in zip(address[2:], digest[:40], strict=True)
    )


def test_checksums_agree_with_keccak(grimoire):
    chance = random.Random(1)
    addresses = [f"0x{chance.getrandbits(160):040x}" for _ in range(50)] + ["0x" + "f" * 40]
    published = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"  # in EIP-55
    given = [*addresses, published.upper(), "0x12", "", None]
    query = "SELECT checksum_address(a) FROM (SELECT unnest(?) AS a)"
    found = [row[0] for row in rows(grimoire.store, query, given)]
    assert found == [*map(checksummed, addresses), published, None, None, None]


def test_hex_becomes_an_exact_number_or_null(grimoire):
    numbers = [0, 255, 2**64, 2**256 - 1, *(3**power for power in range(1, 161, 9))]
    given = [*map(hex, numbers), "FF", "0x" + "0" * 99 + "7", hex(2**256), "0x", "0xzz", None]
    query = "SELECT hex_to_bignum(w) FROM (SELECT unnest(?) AS w)"
    found = [row[0] for row in rows(grimoire.store, query, given)]
    assert found == [*map(str, numbers), "255", "7", None, None, None, None]
