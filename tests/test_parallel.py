"""Trials on threads, processes, Dask and Ray."""

import contextlib
import multiprocessing
import os
import threading
import time
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import fobo
import support
from support import (
    BOX,
    STEP_COUNT,
    Training,
    assert_curves_are_exact,
    list_points,
    list_states,
    minimize,
    sphere,
)

TIMEOUT = 240


def test_workers_run_concurrently_at_distinct_points():
    barrier = threading.Barrier(4, timeout=TIMEOUT)
    study = minimize(lambda x: barrier.wait() * 0 + sphere(x), BOX, budget=12, workers=4).study
    assert list_states(study) == ["complete"] * 12
    assert len(set(map(tuple, list_points(study)))) == 12


def test_slow_trial_does_not_block_others():
    others_done = threading.Event()

    def objective(x):
        assert x.tolist() != [1, 1] or others_done.wait(TIMEOUT)
        return sphere(x)

    def callback(study, trial):
        if trial.number == 9:
            others_done.set()

    study = minimize(objective, BOX, budget=10, workers=2, x0=[1, 1], callback=callback).study
    assert list_states(study) == ["complete"] * 10


def test_executor_is_saturated():
    barrier = threading.Barrier(3, timeout=TIMEOUT)
    with ThreadPoolExecutor(3) as pool:
        assert minimize(lambda x: barrier.wait(), BOX, budget=6, executor=pool).nfev == 6


def test_stopped_run_leaves_no_trial_running():
    study = minimize(sphere, BOX, budget=50, workers=3, callback=lambda *_: True).study
    assert list_states(study) == ["complete"] * 3


def test_exception_keeps_finished_results():
    class SynchronousExecutor(ThreadPoolExecutor):
        def submit(self, *args):
            future = super().submit(*args)
            future.exception()
            return future

    def fail_at_x0(x):
        return 1 / float(x[0] - 1)

    with SynchronousExecutor(3) as pool, pytest.raises(ZeroDivisionError):
        minimize(fail_at_x0, BOX, budget=3, x0=[[1, 1], [0, 0], [0, 1]], executor=pool)
    assert list_states(fobo.last_study()) == ["running", "complete", "complete"]


def exit_process(x):
    os._exit(1)


@pytest.mark.parametrize("catch", [(), Exception])
def test_broken_process_pool_fails_no_trial(catch):
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as pool, pytest.raises(BrokenExecutor):
        minimize(exit_process, BOX, budget=4, executor=pool, catch=catch)
    with ThreadPoolExecutor(2) as pool:
        result = fobo.last_study().optimize(sphere, budget=4, executor=pool, progress=False)
    assert list_states(result.study) == ["complete"] * 4


def test_unpicklable_objective_is_not_a_failed_trial():
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as pool, pytest.raises(Exception, match="local object"):
        minimize(lambda x: 0, BOX, budget=4, executor=pool, catch=Exception)
    assert list_states(fobo.last_study()) == ["running"]


def test_cancelled_future_is_retried():
    class CancelsOnce(ThreadPoolExecutor):
        cancelled = None

        def submit(self, *args):
            if self.cancelled:
                return super().submit(*args)
            self.cancelled = Future()
            self.cancelled.cancel()
            return self.cancelled

    with CancelsOnce(1) as pool:
        result = minimize(sphere, BOX, budget=3, executor=pool, catch=Exception)
    assert list_states(result.study) == ["complete"] * 3


def test_unsupported_executor_is_rejected_before_any_job():
    class JobExecutor:
        """Like submitit's: `submit` returns a job that is not a `Future`."""

        def submit(self, *args):
            pytest.fail("a job was submitted")

    with pytest.raises(TypeError, match=r"concurrent\.futures\.Executor"):
        minimize(sphere, BOX, budget=3, executor=JobExecutor())
    assert not fobo.last_study().trials


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, f"condition not met within {TIMEOUT} s"
        time.sleep(0.02)


@contextlib.contextmanager
def start_dask(*, processes, threads_per_worker=1):
    """The client of a cluster on loopback with one worker."""
    import dask
    from distributed import Client, LocalCluster

    config = {
        # Without Dask's own retries, a death reaches fobo at once.
        "distributed.scheduler.allowed-failures": 0,
        # This long after a worker's death, the cluster closes its nanny unless a successor is
        # connected. A slow start, or a second death, would lose the worker permanently.
        "distributed.deploy.lost-worker-timeout": "1h",
    }
    with (
        dask.config.set(config),
        LocalCluster(
            n_workers=1,
            threads_per_worker=threads_per_worker,
            processes=processes,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            # An in-process worker would pause at the memory use of the whole test session.
            memory_limit=0,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_adaptive_dask_cluster_grows(tmp_path):
    def objective(x):
        (tmp_path / str(threading.get_ident())).touch()
        wait_until(lambda: len(list(tmp_path.iterdir())) >= 3)
        return 0

    with start_dask(processes=False) as client:
        cluster = client.cluster
        cluster.adapt(minimum=1, maximum=3, interval="50ms", target_duration="100ms")
        result = minimize(objective, BOX, budget=4, executor=client)
        wait_until(lambda: not cluster.scheduler.unrunnable)
    assert list_states(result.study) == ["complete"] * 4


def test_ray_reports_demand_without_extra_trials(local_ray, tmp_path):
    from ray.autoscaler.v2.sdk import get_cluster_status

    def objective(x):
        while not (tmp_path / "released").exists():
            time.sleep(0.02)
        return 0

    def has_pending_placeholders():
        # This is the load that the autoscaler reads.
        demands = get_cluster_status(address).resource_demands
        return sum(b.count for d in demands.ray_task_actor_demand for b in d.bundles_by_count) == 3

    study, address = fobo.Study(BOX), local_ray.get_runtime_context().gcs_address
    with ThreadPoolExecutor(1) as driver:
        run = driver.submit(study.optimize, objective, budget=5, executor=local_ray, progress=False)
        try:
            wait_until(has_pending_placeholders)
            assert list_states(study) == ["running"] * 2
        finally:
            (tmp_path / "released").touch()
    assert run.result().nfev == 5


@pytest.mark.parametrize(("resources", "expected_count"), [({}, 0), ({"missing": 1}, 3)])
def test_ray_cancels_only_placeholders_that_no_node_can_run(
    local_ray, monkeypatch, resources, expected_count
):
    from fobo.ray import RayExecutor, _RayPool

    cancel = mock.Mock(wraps=local_ray.cancel)
    monkeypatch.setattr(local_ray, "cancel", cancel)
    pool = _RayPool(RayExecutor(resources=resources))
    pool.set_demand(3)
    pool.set_demand(0)
    assert cancel.call_count == expected_count


@pytest.fixture(scope="module")
def dask_client():
    with start_dask(processes=True, threads_per_worker=2) as client:
        yield client


@pytest.fixture(params=["dask_client", "local_ray"])
def cluster(request):
    return request.getfixturevalue(request.param)


def test_trial_of_killed_worker_is_retried(cluster, tmp_path):
    def crash_once(x):
        marker = fobo.get_current_trial().directory / "died"
        yield 3
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)
        yield 2
        return fobo.Outcome(x @ x, 2 * x, info={"process": os.getpid()})

    options = {"x0": [1, 1], "executor": cluster, "store": tmp_path / "study.db"}
    study = minimize(crash_once, BOX, budget=1, **options).study
    assert (study.trials[0].directory / "died").exists()
    assert list_states(study) == ["complete"]
    assert (study.trials[0].value, study.trials[0].curve) == (2, [(1, 3), (2, 2)])
    assert os.getpid() not in {trial.info["process"] for trial in study.trials}


def test_identical_calls_are_not_merged(cluster):
    def draw_noise(params):
        return int.from_bytes(os.urandom(6))

    result = minimize(draw_noise, {"n": fobo.Int(1, 1)}, budget=6, repeats=True, executor=cluster)
    assert len({trial.value for trial in result.study.trials}) == 6


def test_remote_exception_keeps_its_type(cluster):
    with pytest.raises(KeyError):
        minimize(lambda x: {}["missing"], BOX, budget=2, executor=cluster)


def test_remote_exception_is_caught(cluster):
    def objective(x):
        return 1 / float(x[0] - 1)

    options = {"x0": [1, 1], "catch": ZeroDivisionError, "executor": cluster}
    first = minimize(objective, BOX, budget=3, **options).study.trials[0]
    assert first.failure == "ZeroDivisionError: float division by zero"


def test_executor_of_dask_client_does_not_merge_calls(dask_client):
    options = {"repeats": True, "workers": 4, "executor": dask_client.get_executor()}
    result = minimize(lambda p: int.from_bytes(os.urandom(6)), {"n": (1, 1)}, budget=4, **options)
    assert len({trial.value for trial in result.study.trials}) == 4


def test_dask_restart_retries_running_trials(tmp_path):
    def objective(x):
        if not (tmp_path / "started").exists():
            (tmp_path / "started").touch()
            wait_until((tmp_path / "restarted").exists)
            return -1
        return x @ x

    with ThreadPoolExecutor(1) as driver, start_dask(processes=False) as client:
        options = {"x0": [1, 1], "catch": Exception, "executor": client}
        run = driver.submit(minimize, objective, BOX, budget=3, **options)
        wait_until((tmp_path / "started").exists)
        # A restart closes an in-process worker for good, so another one is added.
        client.restart(wait_for_workers=False)
        (tmp_path / "restarted").touch()
        client.cluster.scale(2)
        study = run.result(TIMEOUT).study
    assert list_states(study) == ["complete"] * 3
    assert study.trials[0].value == 2


def test_residuals_and_vectors_through_cluster(cluster):
    def objective(params):
        return fobo.Residuals(params["w"] - [0.1, 0.2, 0.3], np.eye(3))

    result = minimize(objective, {"w": fobo.Float(-1, 1, shape=3)}, budget=4, executor=cluster)
    for trial in result.study.trials:
        assert trial.gradient["w"] == pytest.approx(2 * (trial.params["w"] - [0.1, 0.2, 0.3]))


@pytest.fixture(scope="module")
def process_pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(params=["process_pool", "dask_client", "local_ray"])
def executor(request):
    executor = request.getfixturevalue(request.param)
    if request.param == "local_ray":
        # Ray's workers cannot import the modules of the tests.
        executor.cloudpickle.register_pickle_by_value(support)
    return executor


@pytest.mark.parametrize("max_paused", [0, 3])
def test_remote_generators_are_pruned_and_closed(executor, tmp_path, max_paused):
    training, options = Training(tmp_path), {"max_paused": max_paused, "executor": executor}
    study = minimize(training, BOX, budget=16, max_steps=STEP_COUNT, **options).study
    assert set(list_states(study)) == {"complete", "pruned"}
    assert_curves_are_exact(study, training)


def test_paused_generators_do_not_starve_queued_tasks(process_pool, tmp_path):
    training, options = Training(tmp_path), {"max_paused": 20, "workers": 5}
    result = minimize(
        training, BOX, budget=20, max_steps=STEP_COUNT, executor=process_pool, **options
    )
    assert_curves_are_exact(result.study, training)


def test_exception_closes_remote_generators(executor, tmp_path):
    def raise_once_paused(study, trial):
        if any(trial.is_paused for trial in study.trials):
            raise KeyError

    training, options = Training(tmp_path), {"callback": raise_once_paused, "executor": executor}
    with pytest.raises(KeyError):
        minimize(training, BOX, budget=99, max_steps=STEP_COUNT, max_paused=3, **options)
    wait_until(lambda: all(log.read_text().endswith("closed\n") for log in tmp_path.iterdir()))


def test_vector_constraint_through_workers():
    def objective(params):
        # In place, which must not reach the study's copy of the point.
        params["w"] -= 0.5
        return fobo.Outcome(0, constraints=[fobo.Constraint(params["w"], np.eye(3))])

    result = minimize(objective, {"w": fobo.Float(-1, 1, shape=3)}, budget=4, workers=2)
    for trial in result.study.trials:
        assert trial.constraints == pytest.approx(trial.params["w"] - 0.5)


def test_failed_write_keeps_result_of_every_running_worker(tmp_path):
    store, barrier = tmp_path / "study.db", threading.Barrier(3, timeout=TIMEOUT)
    study = fobo.Study(BOX, store=store, seed=0)

    def objective(x):
        if barrier.wait() == 0:
            store.rename(tmp_path / "moved.db")
        else:
            # Long enough for the loop to meet the first failed write in nearly every run.
            time.sleep(0.3)
        return sphere(x)

    with pytest.raises(fobo.StoreError):
        study.optimize(objective, budget=9, workers=3, progress=False)
    study.save_as(tmp_path / "copy.db")
    trials = fobo.Study.load(tmp_path / "copy.db").trials
    assert [trial.value for trial in trials] == [sphere(trial.params) for trial in trials]
    assert len(trials) == 3
