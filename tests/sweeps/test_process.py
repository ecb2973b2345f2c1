import gc
import os
import queue
import threading

import psutil
import pytest
import torch
from helpers import cli, wait_for

from rl_sweeps.interpreter import importing
from rl_sweeps.sweeps import scheduling

DIARIST = """
from toy_envs import *
diary = open("diary.txt", "w")
diary.write("never flushed")
def in_a_cycle_with_the_diary(): ...
"""


def test_openmp_has_more_threads_than_cores_only_while_they_are_shared(monkeypatch):
    readings, cores = queue.Queue(), len(os.sched_getaffinity(0))
    monkeypatch.setattr(scheduling, "_cores_to_be_had", lambda done: iter(readings.get, None))
    threads, earlier = torch.get_num_threads(), scheduling._threads()
    with scheduling.sharing_cores(2):
        try:
            for free, extra in ((cores, 0), (0.5, cores + 1), (cores, 0), (0.5, cores + 1)):
                readings.put(free)
                wait_for(lambda extra=extra: len(scheduling._threads() - earlier) == 1 + extra, 20)
        finally:
            readings.put(None)
    wait_for(lambda: scheduling._threads() <= earlier, 20)
    assert torch.get_num_threads() == threads


def test_cores_to_be_had_are_the_idle_ones_that_this_process_may_use(monkeypatch):
    clock, times = iter([0, 0, 0.5, 2]), psutil.cpu_times()._replace(iowait=0)
    idle = iter([times._replace(idle=each) for each in some] for some in ([0, 0, 0], [1, 2, 0.5]))
    monkeypatch.setattr(scheduling, "LOOK_SECONDS", 0)
    monkeypatch.setattr(scheduling, "process_time", clock.__next__)
    monkeypatch.setattr(scheduling, "monotonic", clock.__next__)
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: next(idle))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2})
    assert next(scheduling._cores_to_be_had(threading.Event())) == (1 + 0.5 + 0.5) / 2


def test_the_collector_is_given_back_as_it_was():
    with pytest.raises(ImportError), importing():
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled() and not gc.get_freeze_count()


def test_garbage_stays_young_when_nothing_is_imported():
    gc.collect()
    young = [[]]
    with importing():
        pass
    assert not any(each is young for each in gc.get_objects(generation=2))


@pytest.mark.slow
def test_a_file_that_the_users_module_left_open_is_whole_after_the_exit(tmp_path):
    (tmp_path / "diarist.py").write_text(DIARIST)
    words = "run env=gym env.id=diarist:Recall-v0 steps=8 eval.episodes=0 wandb.mode=disabled"
    assert cli(words, tmp_path).returncode == 0
    assert (tmp_path / "diary.txt").read_text() == "never flushed"
