import pytest

from tfseq.support import cores

GB = 10**9


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, (96, 40)),
        ("0::/", {"cpu.max": "350000 100000"}, (4, 4)),
        ("0::/a/b", {"a/cpu.max": "800000 100000", "a/b/memory.max": str(2 * GB)}, (8, 5)),
        (
            "4:memory:/host/only\n1:cpu,cpuacct:/",
            {
                "cpu/cpu.cfs_quota_us": "200000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": str(GB // 2),
            },
            (2, 1),
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, (96, 40)),
    ],
)
def test_a_container_s_quotas_limit_the_work_at_once(own, files, expected, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    monkeypatch.setattr(cores, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(96), raising=False)
    assert (cores.usable_cores(), cores.at_once(GB / 10, 4096)) == expected
