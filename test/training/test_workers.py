import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from geoloc_ros.errors import InputError
from geoloc_ros.training import workers
from geoloc_ros.training.dense.fit import Source, fit
from geoloc_ros.training.dense.pairs import Place


def test_processes_keep_the_order_and_pass_on_a_users_error_in_its_own_words(monkeypatch):
    def make(number):
        if number == 5:
            raise InputError("5.jpg cannot be read.")
        return torch.tensor([number, os.getpid()])

    monkeypatch.setattr(workers, "_cores", lambda: 3)
    batches = workers.in_processes(make, range(9), 16)
    numbers, processes = zip(*(next(batches).tolist() for _ in range(5)), strict=True)
    assert numbers == (0, 1, 2, 3, 4) and len(set(processes) - {os.getpid()}) == 2
    with pytest.raises(InputError, match=r"^5\.jpg cannot be read\.$"):
        next(batches)


def test_batches_that_shared_memory_cannot_hold_are_made_in_this_process(monkeypatch):
    monkeypatch.setattr(workers, "_cores", lambda: 3)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=64_000_000))
    assert list(workers.in_processes(lambda _: os.getpid(), range(3), 50_000_000)) == [os.getpid()] * 3


def test_a_seed_fixes_the_dense_network_whatever_the_number_of_workers(monkeypatch):
    sources = [Source([Place([np.random.default_rng(0).integers(1, 255, (200, 200, 3), np.uint8)], (1, 1.5))], 1)]
    monkeypatch.setattr("geoloc_ros.training.dense.fit._CHECKS", 1)

    def trained(cores, seed):
        monkeypatch.setattr(workers, "_cores", lambda: cores)
        *_, (_, _, network) = fit(sources, sources, 4, 2, 6e-3, seed)
        return torch.cat([value.flatten() for value in network.state_dict().values()])

    alone = trained(1, 0)
    assert torch.equal(alone, trained(3, 0)) and not torch.equal(alone, trained(1, 1))
