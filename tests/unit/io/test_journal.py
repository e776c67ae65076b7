import numpy as np

from hpcuq.io.journal import Journal, deserialize_run, read_journal, serialize_run
from hpcuq.records.run import Run, RunStatus

# Written by release 0.1.0.
RELEASED_LINE = (
    b'b2fdb975 {"run": {"id": "0123456789abcdef", "model": "fingerprint", "setup": "inputs", "experiment": "A", '
    b'"purpose": "grid", "parameters": {"a": 0.1}, "status": "timeout", "reason": "timeout: 5 s", '
    b'"outputs": {"y": "AAAAAAAA+D8AAAAAAAD4fw=="}, "exits": "0 4", "attempts": 2, "seconds": 7.5, '
    b'"finished": 1000.0, "host": "node", "final": false, "revision": 3}}\n'
)


def test_run_entry_has_the_released_keys_and_a_released_entry_is_read(tmp_path):
    run = Run(
        id="0123456789abcdef",
        model_fingerprint="fingerprint",
        inputs_digest="inputs",
        experiment="A",
        purpose="grid",
        parameters={"a": 0.1},
        status=RunStatus.TIMEOUT,
        reason="timeout: 5 s",
        outputs={"y": np.array([1.5, np.nan])},
        exit_statuses="0 4",
        attempt_count=2,
        seconds=7.5,
        finish_time=1000.0,
        host="node",
        final=False,
        revision=3,
    )
    journal = Journal(tmp_path / "rank.log")
    journal.append(serialize_run(run))
    (entry,), _ = read_journal(journal.path)
    (tmp_path / "released.log").write_bytes(RELEASED_LINE)
    (released_entry,), _ = read_journal(tmp_path / "released.log")
    assert entry["run"] == released_entry["run"] | {"started": 0.0, "rank": -1}
    assert serialize_run(deserialize_run(released_entry)) == entry


def test_damaged_line_is_counted_and_unterminated_line_is_ignored(tmp_path):
    path = tmp_path / "rank.log"
    path.write_bytes(RELEASED_LINE.replace(b"grid", b"grad") + RELEASED_LINE + RELEASED_LINE[:50])
    entries, damaged_count = read_journal(path)
    assert len(entries) == 1
    assert damaged_count == 1


def test_entries_overwrite_reserved_space(tmp_path):
    journal = Journal(tmp_path / "rank.log")
    journal.reserve(10_000)
    reserved_size = journal.path.stat().st_size
    journal.append({"started": 1.0})
    assert journal.path.stat().st_size == reserved_size >= 20_000
    assert read_journal(journal.path) == ([{"started": 1.0}], 0)
