"""What the tests share."""

import os
import subprocess
import sys
import textwrap

import pytest

# Many tests run at once on few cores, where the thread pools of numeric libraries only collide.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture
def python(tmp_path):
    """Starts a script in a process of its own, which ends with the test."""
    started = []

    def start(script):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def local_ray():
    """Ray on loopback, kept from contacting any other host."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Despite its name, this is what keeps Ray to loopback on Linux too.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        # The default of 30 s is too short on a loaded machine.
        patch.setenv("RAY_raylet_start_wait_time_s", "300")
        # At Ray's default niceness of 15, other tests would starve its workers.
        patch.setenv("RAY_worker_niceness", "0")
        import ray

        # Even with the dashboard and statistics off, this server asks cloud metadata addresses.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *args, **kwargs: None)
        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported too early"
        ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 * 2**20)
        yield ray
        ray.shutdown()
