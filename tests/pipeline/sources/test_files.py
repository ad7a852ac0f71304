"""Paths, compression, encodings, pipes and limits, on Golem's own records."""

import bz2
import gzip
import json
import lzma
import os
import tarfile
import threading
import zipfile

import pytest
import zstandard

from pipeline.core.errors import InputError
from pipeline.sources.events import Mark
from pipeline.sources.files.lines import Lines
from pipeline.sources.json_values import JsonReader
from pipeline.sources.limits import MAX_RECORD_BYTES
from pipeline.sources.reading import Reading
from tests.pipeline.sources.exporters import (
    chain,
    cryo_tables,
    expected,
    facts,
    json_lines,
    read,
    rejects,
    stream_items,
    write_tables,
)

RECORDS = chain()
TEXT = json_lines(RECORDS)
CODECS = {
    "gzip": gzip.compress,
    "zstd": zstandard.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
}
SAVED_AS = {
    **{name: compress(TEXT.encode()) for name, compress in CODECS.items()},
    **{
        f"{name} members": b"".join(compress(line.encode()) for line in TEXT.splitlines(True))
        for name, compress in CODECS.items()
    },
    "gzip twice": gzip.compress(gzip.compress(TEXT.encode())),
    "gzip with padding": gzip.compress(TEXT.encode()) + bytes(100),
    **{name: TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
    "utf-16 in gzip": gzip.compress(TEXT.encode("utf-16-le")),
    "marks inside": b"".join(line.encode("utf-8-sig") for line in TEXT.splitlines(True)),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "blank lines": ("\n \n" + TEXT.replace("\n", "\n\n")).encode(),
    "no last newline": TEXT.rstrip().encode(),
    "an array": json.dumps(RECORDS).encode(),
    "a pretty array": json.dumps(RECORDS, indent=2).encode(),
    "pretty objects": "\n".join(json.dumps(r, indent=1) for r in RECORDS).encode(),
}


def saved(tmp_path, content, name="data"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize("form", SAVED_AS)
def test_records_read_the_same_however_they_were_saved(tmp_path, form):
    batch = read(saved(tmp_path, SAVED_AS[form]))
    assert rejects(batch) == []
    assert facts(batch) == expected(RECORDS)


@pytest.mark.parametrize("form", ["crlf", "utf-16", "zstd", "a pretty array"])
def test_records_survive_being_cut_into_tiny_chunks(tmp_path, monkeypatch, form):
    monkeypatch.setattr("pipeline.sources.files.streams.CHUNK_BYTES", 61)
    assert facts(read(saved(tmp_path, SAVED_AS[form]))) == expected(RECORDS)


@pytest.mark.parametrize("whole", [True, False])
def test_decoding_on_many_cores_keeps_the_order_and_all_before_a_cut(tmp_path, monkeypatch, whole):
    monkeypatch.setattr("pipeline.sources.files.streams.CHUNK_BYTES", 4000)
    monkeypatch.setattr("pipeline.sources.stretches._STRETCH_BYTES", 6000)
    packed = CODECS["gzip"]((TEXT + "{broken\n").encode() * 5)
    path = saved(tmp_path, packed if whole else packed[:-4])
    batches = []
    for threads in (1, 3):
        monkeypatch.setattr("pipeline.sources.stretches.spare_threads", lambda n=threads: n)
        batches.append(read(path))
    alone, together = batches
    assert len(rejects(together)) == (5 if whole else 6)
    assert len(together.transactions) == 5 * len(read(saved(tmp_path, TEXT)).transactions)
    assert (together.records, together.transactions) == (alone.records, alone.transactions)


def test_decoding_on_many_cores_holds_nothing_back_from_a_paused_pipe(monkeypatch):
    monkeypatch.setattr("pipeline.sources.stretches.spare_threads", lambda: 3)
    monkeypatch.setattr("pipeline.sources.stretches._STRETCH_BYTES", 1)
    line, events = TEXT.splitlines()[0].encode(), []

    def parts():
        yield from (Lines([number], [line]) for number in range(1, 9))
        yield Lines((), [])
        batches = [event for event in events if not isinstance(event, Mark)]
        assert [batch.records["line"][0].as_py() for batch in batches] == [*range(1, 9)]

    events.extend(JsonReader("-", None, None, is_live=True).read(parts()))
    assert events[-1] is Mark.PAUSE


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("shift", range(4))
def test_wide_characters_at_the_start_do_not_hide_the_encoding(tmp_path, encoding, shift):
    records = [{"note": "x" * shift + "a 🚨 in the 攻击 " * 200} | record for record in RECORDS]
    content = json.dumps(records, ensure_ascii=False).encode(encoding)
    assert facts(read(saved(tmp_path, content))) == expected(RECORDS)


def test_brackets_and_escapes_in_strings_do_not_end_an_object(tmp_path):
    records = [record | {"note": '}]\\"{[' * 50 + "\\"} for record in RECORDS]
    for text in (json.dumps(records), json_lines(records)):
        assert facts(read(saved(tmp_path, text))) == expected(RECORDS)


@pytest.mark.parametrize("chunk_bytes", [61, 1 << 20])
@pytest.mark.parametrize("bad", ['{"a": NaN}', '{"a": ["}"],}', "null", '{"a": 1.}'])
def test_a_bad_value_in_an_array_is_rejected_alone(tmp_path, monkeypatch, bad, chunk_bytes):
    monkeypatch.setattr("pipeline.sources.files.streams.CHUNK_BYTES", chunk_bytes)
    first, *rest = (json.dumps(record, indent=1) for record in RECORDS)
    batch = read(saved(tmp_path, "[" + ",\n".join([first, bad, *rest]) + ",]"))
    assert facts(batch) == expected(RECORDS)
    assert {r["line"] for r in rejects(batch)} == {first.count("\n") + 2}


def test_nesting_behind_brackets_in_strings_is_a_reject(tmp_path):
    deep = '{"chain_id": 1, "extra": ' + '["]", ' * 100_000
    batch = read(saved(tmp_path, TEXT + deep))
    assert facts(batch) == expected(RECORDS)
    assert ["2,100 levels" in r["cause"] for r in rejects(batch)] == [True]


@pytest.mark.parametrize("codec", CODECS)
def test_a_cut_off_archive_keeps_the_records_before_the_cut(tmp_path, codec):
    lines = [line.encode() for line in TEXT.splitlines(True)]
    whole, last = CODECS[codec](b"".join(lines[:3])), CODECS[codec](lines[3])
    batch = read(saved(tmp_path, whole + last[: len(last) // 2]))
    assert facts(batch) == expected(RECORDS[:3])
    ((line, cause),) = [(r["line"], r["cause"]) for r in rejects(batch)]
    assert (line, cause) == (4, f"the {codec} data is cut off: the end of the file is missing")


def test_a_wrong_checksum_is_reported(tmp_path):
    content = bytearray(SAVED_AS["gzip"])
    content[-6] ^= 1
    assert "gzip data is damaged" in rejects(read(saved(tmp_path, bytes(content))))[0]["cause"]


def test_a_cut_off_array_keeps_its_whole_objects(tmp_path):
    batch = read(saved(tmp_path, SAVED_AS["a pretty array"][:-300]))
    assert facts(batch) == expected(RECORDS[:3])
    assert ["cut off" in r["cause"] for r in rejects(batch)] == [True]


@pytest.mark.parametrize("bad", ["not json", '{"chain_id": 1, "block": {', "[1, 2]", "null", "{}"])
def test_a_bad_first_line_does_not_hide_the_format(tmp_path, bad):
    batch = read(saved(tmp_path, f"{bad}\n{TEXT}"))
    assert facts(batch) == expected(RECORDS)
    assert [r["line"] for r in rejects(batch)] == [1]


def test_a_wrong_path_fails_before_anything_is_read(tmp_path):
    good = saved(tmp_path, TEXT)
    (tmp_path / "empty").mkdir()
    for path, cause in (("absent", "absent: No such file"), ("empty", "holds no files")):
        with pytest.raises(InputError, match=cause):
            Reading([good, tmp_path / path])
    with pytest.raises(InputError, match="empty path"):
        Reading([""])


def test_a_folder_is_read_in_natural_order_without_its_litter(tmp_path):
    for name, record in zip(("a/9.json", "a/10.json", "b/c/1", "b/c/2"), RECORDS, strict=True):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        saved(tmp_path, json.dumps(record), name)
    for name in (".DS_Store", "_SUCCESS", "next.parquet._tmp", "README.md", "broken.csv"):
        saved(tmp_path, "These blocks are from March.", name)
    (tmp_path / "b/loop").symlink_to(tmp_path)
    warnings = []
    batch = read(tmp_path, on_warning=warnings.append)
    assert facts(batch) == expected(RECORDS)
    assert warnings == [f"{tmp_path}/README.md: skipped, since it is in no known format"]
    assert [r["source"] for r in rejects(batch)] == [f"{tmp_path}/broken.csv"]


def test_the_store_is_left_out_of_the_folder_that_holds_it(tmp_path, grimoire):
    saved(tmp_path, TEXT)
    new = grimoire.ingest(tmp_path).new
    again = grimoire.ingest(tmp_path)
    assert (again.repeated, again.rejected) == (new, 0)


def test_a_file_name_need_not_be_utf8(tmp_path):
    folder = write_tables(tmp_path / "cafe", cryo_tables(RECORDS), "parquet")
    folder = folder.rename(tmp_path / os.fsdecode(b"caf\xe9"))
    assert len(read(folder).transactions) == len(expected(RECORDS))


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_an_archive_reads_like_its_folder(tmp_path, kind):
    folder = write_tables(tmp_path / "export", cryo_tables(RECORDS[1:]), "parquet")
    saved(folder, gzip.compress(json_lines(RECORDS[:1]).encode()), "a.jsonl.gz")
    path = tmp_path / f"export.{kind}"
    with zipfile.ZipFile(path, "w") if kind == "zip" else tarfile.open(path, "w:gz") as archive:
        for file in sorted(folder.iterdir()):
            (archive.write if kind == "zip" else archive.add)(file, file.name)
    assert facts(read(path)) == facts(read(folder)) != []


def test_a_workbook_is_refused_by_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
    assert "workbook" in rejects(read(tmp_path / "a.xlsx"))[0]["cause"]


@pytest.mark.parametrize("page", ["<!DOCTYPE html>\n<p>\n403\n</p>\n", "<?xml?>\n<Error/>\n"])
def test_a_failed_download_is_one_reject_that_says_so(tmp_path, page):
    (reject,) = rejects(read(saved(tmp_path, page, "blocks.json.gz")))
    assert "failed download" in reject["cause"]


def test_no_room_for_a_copy_stops_the_run_and_does_not_blame_the_input(tmp_path, monkeypatch):
    path = saved(tmp_path, gzip.compress(b"PAR1" * 100), "a.parquet.gz")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(InputError, match="set TMPDIR"):
        read(path)


def test_a_closed_standard_input_is_named(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(InputError, match="standard input: it is closed"):
        Reading(["-"])


def test_an_empty_input_gives_a_warning(tmp_path):
    warnings = []
    assert len(read(saved(tmp_path, ""), on_warning=warnings.append).records) == 0
    assert warnings == ["the input holds no blocks or transactions"]


def test_progress_rises_to_the_size_of_the_files(tmp_path):
    write_tables(tmp_path, cryo_tables(RECORDS), "parquet")
    write_tables(tmp_path, cryo_tables(RECORDS, binary=False))
    saved(tmp_path, SAVED_AS["gzip"])
    reading = Reading([tmp_path], chain_id=1)
    records, exports = (reading.done_bytes for _ in reading)
    assert records == len(SAVED_AS["gzip"])
    assert exports == reading.total_bytes
    assert exports == sum(path.stat().st_size for path in tmp_path.iterdir())


def test_exports_complete_the_records_of_the_same_run(tmp_path, grimoire):
    bare = [{"chain_id": 1, "block": record["block"]} for record in RECORDS]
    saved(tmp_path, json_lines(bare), "z.jsonl")
    saved(tmp_path, json_lines(record["receipts"] for record in RECORDS), "a.jsonl")
    result = grimoire.ingest(tmp_path, chain_id=1)
    assert result.new == result.superseded == len(expected(RECORDS))


def test_batches_have_about_eight_thousand_transactions(tmp_path):
    line = json.dumps(chain(1, 200)[0]) + "\n"
    sizes = [len(batch.transactions) for batch in Reading([saved(tmp_path, line * 110)])]
    assert len(sizes) > 1
    assert all(8_000 <= size < 16_000 for size in sizes[:-1])


@pytest.mark.parametrize("form", ["records", "gzip", "stream items"])
def test_a_live_pipe_is_read_as_it_comes(tmp_path, form):
    first, rest = json_lines(RECORDS[:1]).encode(), json_lines(RECORDS[1:]).encode()
    if form == "gzip":
        first, rest = gzip.compress(first), gzip.compress(rest)
    elif form == "stream items":
        # A block is known to be over when the next one begins.
        items, cut = stream_items(RECORDS), len(stream_items(RECORDS[:1])) + 1
        first, rest = json_lines(items[:cut]).encode(), json_lines(items[cut:]).encode()
    os.mkfifo(tmp_path / "pipe")
    was_read = threading.Event()

    def write():
        with (tmp_path / "pipe").open("wb", buffering=0) as pipe:
            pipe.write(first)
            was_read.wait(60)
            pipe.write(rest)

    threading.Thread(target=write, daemon=True).start()
    batches = iter(Reading([tmp_path / "pipe"], chain_id=1))
    assert facts(next(batches)) == expected(RECORDS[:1])
    was_read.set()
    assert [row for batch in batches for row in facts(batch)] == expected(RECORDS[1:])


def test_standard_input_is_read(golem):
    result = golem("ingest", "-", "--json", input=SAVED_AS["zstd"])
    assert result.rows[0]["new"] == len(expected(RECORDS))


@pytest.mark.parametrize("array", [False, True])
@pytest.mark.parametrize("depth", [2100, 2101, 100_000])
def test_nesting_is_limited(tmp_path, depth, array):
    inner = depth - 1
    deep = json.dumps(RECORDS[1])[:-1] + f', "extra": {"[" * inner}{"]" * inner}}}'
    first = json.dumps(RECORDS[0])
    batch = read(saved(tmp_path, f"[{first},\n{deep}]" if array else f"{first}\n{deep}"))
    assert facts(batch) == expected(RECORDS[: 2 if depth == 2100 else 1])
    found = [(r["line"], "2,100 levels" in r["cause"]) for r in rejects(batch)]
    assert found == [(2, True)] * (depth > 2100)


def test_an_oversized_record_is_refused_and_the_next_is_read(tmp_path):
    filler = zstandard.compress(b"a" * (MAX_RECORD_BYTES // 8)) * 8
    parts = (b'{"block": "', b'"}\n' + TEXT.encode())
    batch = read(saved(tmp_path, filler.join(map(zstandard.compress, parts))))
    assert facts(batch) == expected(RECORDS)
    assert [(r["line"], "128 MiB" in r["cause"]) for r in rejects(batch)] == [(1, True)]


@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        (b'{"a": "', b"a", "128 MiB"),
        (b'[{"a": "', b"a", "128 MiB"),
        (b"{}\n", b"x\n", "in a row"),
        (b"{}\n", b"\n", "no record ends"),
        (b"[", b" ", "no record ends"),
        (b"number,hash,miner\n", b",\n", "no record ends"),
    ],
)
def test_a_bomb_of_a_terabyte_is_given_up(tmp_path, start, filler, cause):
    bomb = zstandard.compress(start) + zstandard.compress(filler * 2**26) * (2**14 // len(filler))
    assert cause in rejects(read(saved(tmp_path, bomb)))[-1]["cause"]
