import psutil
import pytest

from graphmarl.training import resources

CGROUP_V2 = {
    "membership": "0::/job/step",
    "job/step/memory.max": "max",
    "job/step/cpu.max": "max 100000",
    "job/memory.max": "1000",
    "job/memory.current": "700",
    "job/memory.stat": "anon 400\ninactive_file 300",
    "job/cpu.max": "50000 100000",
}
CGROUP_V1 = {  # inside a container, the host's path of the group does not exist
    "membership": "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1",
    "memory/memory.limit_in_bytes": "1000",
    "memory/memory.usage_in_bytes": "700",
    "memory/memory.stat": "total_inactive_file 300",
    "cpu,cpuacct/cpu.cfs_quota_us": "100000",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
}


@pytest.fixture
def write_cgroup(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources.numba.config, "NUMBA_DEFAULT_NUM_THREADS", 8)

    def write_cgroup(files):
        for name, contents in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(contents + "\n")

    return write_cgroup


@pytest.mark.parametrize("files", [CGROUP_V2, CGROUP_V1])
def test_the_limits_of_a_container_apply(write_cgroup, files):
    write_cgroup(files)
    assert (resources.get_memory(), resources.get_core_count()) == ((1000, 600), 1)


def test_without_limits_the_hosts_resources_apply(write_cgroup):
    write_cgroup({"membership": "0::/", "cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"})
    assert (resources.get_memory().total, resources.get_core_count()) == (psutil.virtual_memory().total, 8)
