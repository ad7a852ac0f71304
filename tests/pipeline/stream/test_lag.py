from pipeline.stream.lag import Lag, read_lag, withdraw_lag, write_lag


def test_a_lost_partitions_lag_is_withdrawn_unless_its_next_reader_has_measured(tmp_path):
    old, new = (Lag(topic="golem.shards", partition=0, messages=n, measured_at=n) for n in (1, 2))
    write_lag(tmp_path, new)
    withdraw_lag(tmp_path, old)
    assert read_lag(tmp_path) == [new]
    for _ in range(2):
        withdraw_lag(tmp_path, new)
        assert read_lag(tmp_path) == []
