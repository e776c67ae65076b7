import h5py
import numpy as np
import pytest

from hpcuq.io.chain_store import ChainStore

TRACE = np.arange(24.0).reshape(2, 4, 3)  # (columns, draws, chains)


@pytest.mark.parametrize("on_disk", [True, False])
def test_draws_are_read_by_chain(on_disk, tmp_path):
    store = ChainStore(tmp_path if on_disk else None, 3)
    store.append_draws(TRACE[:, :1])
    store.append_draws(TRACE[:, 1:])
    assert np.array_equal(store.read_draws(1, 1, 3), TRACE[1, 1:3].T)


def test_draws_after_the_checkpoint_are_overwritten(tmp_path):
    killed = ChainStore(tmp_path, 3)
    killed.append_draws(TRACE[:, :2])
    killed.write_checkpoint({}, 2)
    killed.append_draws(-TRACE)
    resumed = ChainStore(tmp_path, 3)
    resumed.draw_count = resumed.read_checkpoint()["draws"]
    resumed.append_draws(TRACE[:, 2:])
    assert np.array_equal(resumed.read_draws(0, 0, 4), TRACE[0].T)


def test_checkpoint_with_truncated_draws_is_ignored(tmp_path):
    store = ChainStore(tmp_path, 3)
    store.append_draws(TRACE)
    store.write_checkpoint({}, 2)
    (tmp_path / "1.draws").write_bytes(bytes(8))
    assert store.read_checkpoint() is None


@pytest.mark.parametrize("has_checksums", [True, False])
def test_checkpoint_with_zeroed_draws_is_ignored(has_checksums, tmp_path, caplog):
    store = ChainStore(tmp_path, 3)
    store.append_draws(-TRACE)
    store.draw_count = 0  # as when the chains start again
    store.append_draws(TRACE[:, :1] + 1)
    store.append_draws(TRACE[:, 1:] + 1)
    store.write_checkpoint({}, 2)
    if not has_checksums:  # as in format 1
        with h5py.File(tmp_path / "checkpoint.h5", "r+") as file:
            del file["chains"].attrs["checksums"]
    assert ChainStore(tmp_path, 3).read_checkpoint()["draws"] == 4
    with (tmp_path / "1.draws").open("r+b") as stream:
        stream.seek(16)
        stream.write(bytes(32))
    assert ChainStore(tmp_path, 3).read_checkpoint() is None
    assert "missing or damaged" in caplog.text
