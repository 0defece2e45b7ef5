"""Training from a bucket, and preparing with Beam, on servers that it starts on this host.

    python benchmarks/remote_storage.py news.de news.en --folder work --weed path/to/weed

The bucket is SeaweedFS's, behind a proxy that delays each request. The cluster is Dask's.
"""

import argparse
import contextlib
import json
import os
import pathlib
import socket
import subprocess
import sys
import time

import fsspec
import psutil
import pyarrow
import pyarrow.parquet
import workspace
from rounds import medians, ours, print_figures, print_ratios, print_table

sys.path.append(str(pathlib.Path(__file__).parents[1]))
from tools.proxy import Proxy

DELAY = 0.03
KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
S3_PORT, DASK_PORT = 8333, 8786


@contextlib.contextmanager
def serving(command, port=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet) as server:
        try:
            while port and server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.2)
            yield
        finally:
            server.kill()


@contextlib.contextmanager
def seaweed(space, weed):
    """Yields the bucket's file system."""
    user = {"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "a", "credentials": [user], "actions": ["Admin", "Read", "Write", "List"]}
    space.clear("weed")
    (space.folder / "weed").mkdir()
    (space.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [weed, "server", f"-dir={space.folder / 'weed'}", "-ip=127.0.0.1"]
    command += ["-ip.bind=127.0.0.1", "-master.telemetry=false", "-volume.max=100"]
    command += ["-master.volumeSizeLimitMB=1000", "-s3", f"-s3.config={space.folder / 's3.json'}"]
    with serving(command, S3_PORT):
        system = fsspec.filesystem("s3", **options_at(f"http://127.0.0.1:{S3_PORT}")["s3"])
        system.makedirs("bench", exist_ok=True)
        yield system


def wait_until_idle():
    """SeaweedFS stays busy for a while after an upload."""
    os.sync()
    while psutil.cpu_percent(interval=2) > 10:
        pass


def options_at(url):
    return {"s3": {"endpoint_url": url, "use_listings_cache": False}}


def in_bucket(url, **more):
    return {"cache_dir": "s3://bench/cache", "storage_options": options_at(url), **more}


def training(space, arguments):
    """An epoch of prepared pairs, with the local disk at its default and at a third of the ids."""
    corpus, _ = space.repeated(arguments.pairs)
    space.prepare(corpus)
    with seaweed(space, arguments.weed) as system, Proxy(S3_PORT, DELAY) as proxy:
        system.put(f"{space.folder / workspace.PREPARED}/", "bench/cache/", recursive=True)
        wait_until_idle()
        sizes = system.du("bench/cache", total=False)
        small = {"input_disk_mb": arguments.small_disk_mb}
        runs = {
            "Local": ours("buckets", prepared=True),
            "Remote": ours("buckets", options={"config": in_bucket(proxy.url)}),
            "Remote, small disk": ours(
                "buckets", options={"config": in_bucket(proxy.url, **small)}
            ),
        }

        class Counting:
            def measure(self, **fields):
                proxy.requests.clear()
                figures = space.measure(**fields)
                shards = {each.path.strip("/") for each in proxy.requests if each.span}
                needed = sum(sizes[each] for each in shards)
                fetched = sum(each.reply_bytes for each in proxy.requests)
                return figures | {
                    "requests": len(proxy.requests),
                    "fetched": fetched / (needed or 1),
                }

        traffic = medians(Counting(), runs, arguments.rounds, corpus=corpus)
    print_figures(traffic, "pairs/s", "spread", "cpu", "first", "memory")
    for key in ("pairs/s", "first"):
        print_ratios(traffic, key, [(name, "Local") for name in runs if name != "Local"])
    rows = [[k, f"{x['requests']:,.0f}", f"{x['fetched']:.2f}"] for k, x in traffic.items()]
    print_table(["", "Requests", "Bytes fetched, to those of the ids"], rows)


def parquet(space, arguments):
    """What building a store fetches of a Parquet file that is divided among processes."""
    sides = (workspace.read_lines(each) for each in space.distinct(arguments.pairs // 4))
    path = space.folder / "pairs.parquet"
    table = pyarrow.table(dict(zip(("source", "target"), sides, strict=True)))
    pyarrow.parquet.write_table(table, path, row_group_size=100_000)
    space.clear(workspace.ONLINE)
    with seaweed(space, arguments.weed) as system, Proxy(S3_PORT, DELAY) as proxy:
        system.put_file(str(path), "bench/pairs.parquet")
        options = {"train": {"path": "s3://bench/pairs.parquet"}}
        options["config"] = {"storage_options": options_at(proxy.url)}
        first = space.measure("tfseq", options=options, most_batches=1)["first"]
    size, fetched = path.stat().st_size, sum(len(each.span or ()) for each in proxy.requests)
    row = [
        f"{size / 1e6:,.0f}",
        f"{fetched / size:.3f}",
        f"{len(proxy.requests):,}",
        f"{first:.1f}",
    ]
    print_table(["File, MB", "Bytes fetched, to the file's", "Requests", "First batch, s"], [row])


def beam(space, arguments):
    """Each worker has a core to itself, and is new, so its imports are on the clock."""
    corpus, _ = space.repeated(arguments.pairs * 1.05)
    dask, address = [sys.executable, "-m", "dask"], f"tcp://127.0.0.1:{DASK_PORT}"
    shared = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    options = {"beam": ["--runner=DaskRunner", f"--dask_client_address={address}"]}
    table, batches = {}, []
    for workers in (1, 2):
        space.clear("beam")
        with contextlib.ExitStack() as stack:
            stack.enter_context(
                serving([*dask, "scheduler", f"--port={DASK_PORT}", *shared], DASK_PORT)
            )
            for core in sorted(os.sched_getaffinity(0))[:workers]:
                worker = [*dask, "worker", address, "--nthreads=1", "--no-nanny", *shared]
                stack.enter_context(serving(["taskset", "-c", core, *worker]))
            table[f"Dask, {workers}"] = space.measure(
                "preparing", corpus=corpus, store="beam", options=options
            )
        batches.append(space.measure("tfseq", corpus=corpus, store="beam", most_batches=1500))
    space.clear("beam")
    batches.append(space.measure("tfseq", corpus=corpus, store="beam", most_batches=1500))
    space.clear("beam")
    table["Without Beam"] = space.measure("preparing", corpus=corpus, store="beam")
    print(f"{sum(map(os.path.getsize, corpus)) / 1e9:.2f} GB of text.")
    print_figures(table, "seconds")
    print(f"Two workers to one: {table['Dask, 1']['seconds'] / table['Dask, 2']['seconds']:.2f}")
    alike = len({(each["pairs"], each["padding"], each["fill"]) for each in batches}) == 1
    print(f"The first 1,500 batches have the pairs and the tokens of those read online: {alike}")


def main():
    suites = {each.__name__: each for each in (training, parquet, beam)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--folder", required=True)
    parser.add_argument("--weed", default="weed", help="SeaweedFS's program.")
    parser.add_argument("--suites", nargs="+", choices=suites, default=list(suites))
    parser.add_argument("--pairs", type=int, default=7_400_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--small_disk_mb", type=int, default=400)
    arguments = parser.parse_args()
    os.environ |= KEYS | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    space = workspace.Workspace(arguments.folder, arguments.source, arguments.target)
    for name in arguments.suites:
        suites[name](space, arguments)


if __name__ == "__main__":
    main()
