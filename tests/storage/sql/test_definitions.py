import pytest

from storage import QueryError
from storage.files.disk import Disk
from storage.sql.definitions import Definition
from tests.storage import rig


def test_only_what_a_query_needs_is_made(tmp_path):
    made = []

    def maker(*fields):
        return lambda: made.append(fields[0]) or [Definition(*fields)]

    makers = {
        "twice": maker("twice", "2 * n", "n"),
        "doubled": maker("doubled", "SELECT twice(count(*) + 1) FROM logs"),
        "of_*": maker("of_Many", "TABLE SELECT 1", ""),
    }
    store = rig.open_store(tmp_path, definitions=lambda _: makers)
    assert (rig.rows(store, "FROM logs"), made) == ([], [])
    assert (rig.rows(store, "FROM Doubled"), made) == ([(2,)], ["doubled", "twice"])
    assert rig.rows(store, "FROM of_many()") == [(1,)]
    with pytest.raises(QueryError, match=r"The views are transactions, .*, doubled"):
        store.sql("FROM tripled")


def test_writers_with_different_definitions_do_not_undo_each_other(tmp_path):
    def defining(number):
        return lambda _: {"mine": lambda: [Definition("mine", f"SELECT {number}")]}

    rival, writes = rig.open_store(tmp_path, shards=2, definitions=defining(1)), []

    class Overwritten(Disk):
        def put(self, path, *args, **options):
            done = super().put(path, *args, **options)
            if path.name == "views.sql":
                writes.append(path)
                assert len(writes) == 1
                rival.writer(1).close()
            return done

    rival.writer(1).close()
    rig.open_store(tmp_path, definitions=defining(0), disk=Overwritten()).writer(0).close()
    assert len(writes) == 1
    assert rig.stock_duckdb(rival).sql("FROM mine").fetchall() == [(1,)]
