"""A recipe on a real Slurm: a private cluster of one node, which listens on loopback only."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import read, save_stripes, shell

DAEMONS = {
    name: shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    for name in ("munged", "slurmctld", "slurmd")
}
pytestmark = pytest.mark.skipif(
    not os.environ.get("REQUIRE_SLURM") and not (all(DAEMONS.values()) and os.getuid() == 0),
    reason="needs root, and Debian's slurmctld, slurmd, slurm-client and munge",
)
SETTINGS = "RECIPE=sample DATA=../stripes.npz COUNT=4 SIZE=5 DIMS=8"


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def cluster(monkeypatch):
    # A short path, because a socket's name has a limit.
    with tempfile.TemporaryDirectory() as name:
        home, node, daemons = Path(name), socket.gethostname().split(".")[0], []
        (home / "key").write_bytes(os.urandom(128))
        (home / "key").chmod(0o600)
        settings = {
            "ClusterName": "sdtool",
            "SlurmctldHost": f"{node}(127.0.0.1)",
            "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
            "AuthInfo": f"socket={home}/munge",
            "ProctrackType": "proctrack/linuxproc",
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_CPU_Memory",
            "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
            "SlurmdParameters": "config_overrides",
            "StateSaveLocation": home,
            "SlurmdSpoolDir": home,
            **{f"{daemon}Port": free_port() for daemon in ("Slurmctld", "Slurmd")},
            **{f"{daemon}PidFile": home / f"{daemon}.pid" for daemon in ("Slurmctld", "Slurmd")},
            "NodeName": f"{node} NodeAddr=127.0.0.1 CPUs=3 RealMemory=6000",
            "PartitionName": "work Nodes=ALL",
        }
        (home / "slurm.conf").write_text(
            "".join(f"{key}={value}\n" for key, value in settings.items())
        )
        monkeypatch.setenv("SLURM_CONF", f"{home}/slurm.conf")
        files = [
            f"--{option}={home}/{file}"
            for option, file in (
                ("key-file", "key"),
                ("socket", "munge"),
                ("pid-file", "pid"),
                ("seed-file", "seed"),
            )
        ]
        try:
            daemons.append(subprocess.Popen([DAEMONS["munged"], "--foreground", "--force", *files]))
            wait_for((home / "munge").exists)
            daemons += [
                subprocess.Popen([DAEMONS[daemon], "-D"]) for daemon in ("slurmctld", "slurmd")
            ]
            wait_for(lambda: "idle" in shell("sinfo --noheader", check=False).stdout)
            yield
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait(30)


def test_a_cancelled_task_is_redone_alone_and_changes_nothing(sd, cluster):
    sd("init work")
    save_stripes()
    shell(f"make -C work {SETTINGS} OUT=local")
    # This sdtool notes each part's allocation, and holds one part until it is cancelled.
    Path("bin").mkdir()
    Path("bin/sdtool").write_text(
        "#!/bin/sh\n"
        'case "$*" in "compute pooled"*)\n'
        '  echo "$4 $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE" >>parts;; esac\n'
        'case "$*" in "compute pooled"*1/3*)\n'
        "  test -s held || { echo $SLURM_ARRAY_JOB_ID >held; sleep 100; };; esac\n"
        f'exec {shutil.which("sdtool")} "$@"\n'
    )
    Path("bin/sdtool").chmod(0o755)
    make = f"make -C work {SETTINGS} OUT=out BIN=../bin SHARDS=3 LAUNCHER=slurm "
    make += "THREADS=1 MEMORY=1G TIME=5 PARTITION=work"
    first, held = subprocess.Popen(make.split()), Path("work/out/held")
    shell(f"scancel {wait_for(lambda: held.exists() and held.read_text().strip())}_1")
    assert first.wait(120) != 0 and not Path("work/out/pooled.h5").exists()

    shell(make)
    assert sorted(Path("work/out/parts").read_text().splitlines()) == [
        f"{i}/3 1 1024" for i in (0, 1, 1, 2)
    ]
    assert np.array_equal(read("work/out/result.h5"), read("work/local/result.h5"))
