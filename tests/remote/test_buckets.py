"""Corpora, stores and models in object storage, also when it fails."""

import collections
import logging
import os
import pathlib
import random
import sys

import pyarrow
import pyarrow.parquet
import pytest
import tensorflow as tf
import yaml

import tfseq
from tests import support
from tests.training import runs
from tfseq import cli
from tfseq.corpus import pieces
from tfseq.support import fetching, files, storage
from tfseq.training import checkpoints
from tools.proxy import Proxy

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def empty_disk():
    fetching.fetcher_with.cache_clear()


def batches(config, **options):
    return support.as_numpy(tfseq.make_input_fn(config, epochs=2, **options)())


@pytest.mark.core
def test_a_reader_needs_neither_the_raw_files_content_nor_the_right_to_write(bucket, local, remote):
    expected = batches(local)
    assert support.same_batches(batches(remote), expected)
    assert tfseq.prepare(remote)["train"]["complete"]
    fetching.fetcher_with.cache_clear()
    bucket.proxy.is_read_only, bucket.proxy.requests[:] = True, []
    input_fn = tfseq.make_input_fn(remote, epochs=2, start=expected[9]["position"])
    assert input_fn.prepared == ("source", "target")
    assert support.same_batches(support.as_numpy(input_fn()), expected[10:])
    assert input_fn.locate(1234).line == 1235
    assert {each.method for each in bucket.proxy.requests if "/raw/" in each.path} == {"HEAD"}


def test_a_local_store_stays_in_the_graph(local):
    assert b"PyFunc" not in tfseq.make_input_fn(local)()._as_serialized_graph().numpy()


@pytest.mark.core
def test_failed_cut_and_corrupted_replies_change_no_batch(bucket, local, remote, monkeypatch):
    monkeypatch.setattr(pieces, "SHARD_BYTES", 40_000)
    expected = batches(local)
    bucket.proxy.faults = {"fail": 0.05, "cut": 0.05}
    tfseq.prepare(remote)
    bucket.proxy.faults = {"fail": 0.05, "cut": 0.1, "corrupt": 0.2}
    # The disk is too small for the store, so all is fetched again and again.
    monkeypatch.setattr(
        "tfseq.corpus.shard_reader.fetcher_with", lambda _: fetching.Fetcher(90_000)
    )
    for features in (
        remote["features"],
        {k: x | {"bos": False} for k, x in local["features"].items()},
    ):
        assert support.same_batches(batches(remote | {"features": features}), expected)
    met = collections.Counter(
        x.fault for x in bucket.proxy.requests if x.span and "shard" in x.path
    )
    assert min(met["fail"], met["cut"], met["corrupt"]) > 0


@pytest.mark.parametrize(
    ("fault", "message"),
    [("fail", "kept failing for 2 s"), ("hang", "no answer"), ("corrupt", "checksum is wrong")],
)
def test_a_lasting_outage_is_an_error(bucket, remote, monkeypatch, fault, message):
    tfseq.prepare(remote)
    input_fn = tfseq.make_input_fn(remote, epochs=1)
    monkeypatch.setattr(storage, "PATIENCE_SECONDS", 2)
    bucket.proxy.faults = {fault: 1}
    with pytest.raises(tf.errors.OpError, match=f"Cannot read the shard {bucket.url}.*{message}"):
        support.as_numpy(input_fn())


def test_a_deleted_shard_is_an_error_and_prepare_builds_it_alone(
    bucket, local, remote, monkeypatch
):
    monkeypatch.setattr(pieces, "SHARD_BYTES", 40_000)
    monkeypatch.setattr("tfseq.support.files.PIECE_BYTES", 4000)
    input_fn = tfseq.make_input_fn(remote, epochs=1)
    (shard,) = bucket.glob("cache/*/shard-00002")
    bucket.system.rm(shard)
    input_fn.split.shelf._reader._remote._fetcher = fetching.Fetcher(10**6)
    with pytest.raises(tf.errors.OpError, match=f"{shard}: it was deleted.*tfseq prepare"):
        support.as_numpy(input_fn())
    bucket.proxy.is_read_only = True
    with pytest.raises(tfseq.DataError, match="Cannot write the store.*tfseq prepare"):
        tfseq.make_input_fn(remote)
    bucket.proxy.is_read_only, bucket.proxy.requests[:] = False, []
    assert support.same_batches(batches(remote), batches(local))
    written = {x.path.rpartition("/")[2] for x in bucket.proxy.requests if x.method == "PUT"}
    assert {name for name in written if "shard" in name} == {"shard-00002", "shard-00002.json.gz"}


@pytest.mark.parametrize("shard_bytes", [2**25, 200_000], ids=["whole", "divided"])
def test_parquet_is_fetched_once(bucket, local, tmp_path, monkeypatch, shard_bytes):
    monkeypatch.setattr(pieces, "SHARD_BYTES", shard_bytes)
    lines, noise = support.sentences(9000), random.Random(0)
    table = {"source": lines, "unused": [noise.randbytes(50) for _ in lines], "target": lines[::-1]}
    pyarrow.parquet.write_table(pyarrow.table(table), tmp_path / "a.parquet", row_group_size=1000)
    path = bucket.put("a.parquet", tmp_path / "a.parquet")
    input_fn = tfseq.make_input_fn(local | bucket.settings | {"data": {"train": {"path": path}}})
    assert list(input_fn.values("target")) == lines[::-1]
    assert input_fn.locate(8765).line == 8766
    assert (len(input_fn.split.stores[0].shards) > 3) == (shard_bytes < 2**25)
    spans = [x.span for x in bucket.proxy.requests if "parquet" in x.path and x.method == "GET"]
    assert sum(map(len, spans)) == len(set().union(*spans))
    assert sum(map(len, spans)) < 0.8 * os.path.getsize(tmp_path / "a.parquet")


def test_globs_of_any_depth_and_edits_are_seen(bucket, local, tmp_path):
    def texts():
        data = {"train": {"path": f"{bucket.url}/raw/**/*.tsv"}}
        return list(tfseq.make_input_fn(local | bucket.settings | {"data": data}).values("source"))

    for name in [".hidden", "a/b/1", *(f"a/{number}" for number in range(10))]:
        bucket.put(f"raw/{name}.tsv", support.write_lines(tmp_path / "a", [f"{name}\tba"]))
    assert texts() == [*(f"a/{number}" for number in range(10)), "a/b/1"]
    bucket.put("raw/a/3.tsv", support.write_lines(tmp_path / "a", ["new\tba"]))
    assert texts()[3] == "new"


def test_a_glob_finds_in_a_bucket_what_it_finds_on_a_disk(bucket, tmp_path):
    names = [".d/a.x", ".d/._a.x", ".d/.t/a.x", "v[1]/a.x", "v1/b.x", "w/a.x", "w/s/b.x", "w/.c.x"]
    for name in names:
        (tmp_path / "g" / name).parent.mkdir(parents=True, exist_ok=True)
        bucket.put(f"g/{name}", support.write_lines(tmp_path / "g" / name, ["a"]))
    for marker in ("g/w/", "g/w/s/"):
        bucket.system.call_s3("put_object", Bucket=bucket.url.removeprefix("s3://"), Key=marker)
    for pattern in (".d/**/*.x", "v[1]/*.x", "v[12]/*.x", "w/**", "w/**.x", "w/.*", "**/*.x"):
        local, remote = (
            [each.removeprefix(root) for each in files.matches(f"{root}/g/{pattern}")]
            for root in (str(tmp_path), bucket.url)
        )
        assert remote == local, pattern


def test_every_command_keeps_to_the_configured_endpoint(
    bucket, s3_port, small_model, tmp_path, monkeypatch
):
    corpus = runs.write_corpus(tmp_path)
    config = runs.settings(small_model, corpus, training={"updates": 1}) | bucket.settings
    given = [f"--config={runs.write_config(tmp_path / 'a.yaml', config)}"]
    model, text = f"--model_dir={bucket.url}/model", bucket.put("a", corpus["files"]["source"])
    with Proxy(s3_port) as default:
        monkeypatch.setenv("AWS_ENDPOINT_URL", default.url)
        for command in [
            ["train", model],
            ["export", model, f"--output={bucket.url}/export"],
            ["export", "--preprocessing_only", f"--output={bucket.url}/ids"],
            ["predict", model, f"--input={text}", f"--output={bucket.url}/lines"],
            ["score", model, f"--input={text}", f"--targets={text}"],
            ["show", model, "--update=1"],
            ["check", f"--html={bucket.url}/a.html"],
            ["tokenize", "--feature=source", f"--input={text}"],
            ["cache"],
        ]:
            storage.use_settings(storage.StorageSettings())
            assert cli.run([*command, *given]) == 0 and not default.requests, command


def test_a_config_in_a_bucket_may_name_the_folders_beside_its_own(bucket, remote, tmp_path):
    remote["data"]["train"]["files"] = {"source": "../raw/a.source", "target": "./../raw/a.target"}
    path = bucket.put("configs/a.yaml", runs.write_config(tmp_path / "a.yaml", remote))
    assert tfseq.make_input_fn(path).locate(0).file == f"{bucket.url}/raw/a.source"


def words_of(file, words: pathlib.Path):
    with open(file) as lines:
        for line in lines:
            yield {"source": line.strip(), "target": words.read_text().strip()}


def test_a_plug_in_gets_local_copies_of_remote_files(bucket, local, remote, tmp_path):
    own = {"type": words_of, "words": f"{bucket.url}/words"}
    corpus = {"path": remote["data"]["train"]["files"]["source"], "format": own}
    for word in ("ba", "ko"):
        bucket.put("words", support.write_lines(tmp_path / "words", [word]))
        config = tfseq.load_config(remote | {"data": {"train": corpus}})
        assert tfseq.make_input_fn(config).locate(0).text["target"] == word
    assert config.as_written()["data"]["train"]["format"]["words"] == own["words"]


def test_the_cache_in_a_bucket_is_listed_and_cleared(bucket, remote, tmp_path, capsys):
    config = bucket.put("config.yaml", runs.write_config(tmp_path / "config.yaml", remote))
    assert cli.run(["prepare", f"--config={config}"]) == 0
    assert cli.run(["cache", f"--config={config}"]) == 0
    rows = capsys.readouterr().out.splitlines()[1:-1]
    assert sorted(row.split()[1] for row in rows) == ["ids", "text"]
    assert cli.run(["cache", f"--config={config}", "--clear"]) == 0
    assert bucket.glob("cache/**") == []


def test_two_workers_with_empty_disks_train_from_the_bucket_and_resume(
    bucket, small_model, tmp_path, monkeypatch
):
    corpus = runs.write_corpus(tmp_path)
    tfseq.Trainer(runs.settings(small_model, corpus), tmp_path / "unbroken").run()
    files = {name: bucket.put(f"raw/{name}", path) for name, path in corpus["files"].items()}
    config = runs.settings(bucket.put("sp.model", small_model), {"files": files}) | bucket.settings
    tfseq.prepare(config)
    path = bucket.put("config.yaml", runs.write_config(tmp_path / "config.yaml", config))
    bucket.proxy.requests.clear()
    for updates in (5, 10):
        (disk := tmp_path / f"disk{updates}").mkdir()
        for name in ("HOME", "XDG_CACHE_HOME", "TMPDIR"):
            monkeypatch.setenv(name, str(disk))
        train = ["-m", "tfseq.train", f"--config={path}", f"--model_dir={bucket.url}/model"]
        with runs.workers([[*train, f"--updates={updates}"]] * 2, tmp_path / "log") as (jobs, logs):
            assert [job.wait(300) for job in jobs] == [0, 0], logs[0].read_text()
        assert "reading the prepared ids" in logs[1].read_text()
        assert not list(disk.glob("*tfseq*"))
    assert "resuming after update 5" in logs[0].read_text()
    assert {each.method for each in bucket.proxy.requests if "/raw/" in each.path} == {"HEAD"}
    bucket.system.get(f"{bucket.url}/model/", str(tmp_path / "model"), recursive=True)
    assert runs.largest_difference(tmp_path / "model", tmp_path / "unbroken") < 1e-4
    assert len(checkpoints.complete(f"{bucket.url}/model")) == len(
        os.listdir(tmp_path / "model/checkpoints")
    )
    assert list((tmp_path / "model/tensorboard").glob("events*"))

    export = f"{bucket.url}/export"
    for _ in range(2):
        assert cli.run(["export", f"--model_dir={bucket.url}/model", f"--output={export}"]) == 0
    bucket.system.get(f"{export}/", str(tmp_path / "export"), recursive=True)
    assert tf.saved_model.load(str(tmp_path / "export"))(["ba ko"])["translation"].shape == [1]


def test_a_folder_that_cannot_be_written_is_refused_before_step_1(bucket, small_model, tmp_path):
    config = runs.settings(small_model, runs.write_corpus(tmp_path))
    trainer = tfseq.Trainer(config, f"{bucket.url}/model")
    bucket.proxy.is_read_only = True
    with pytest.raises(tfseq.ConfigError, match=f"Cannot write {bucket.url}/model"):
        trainer.run()
    assert trainer.state.update == 0


@pytest.mark.core
def test_a_secret_reaches_no_log_report_or_model(bucket, small_model, tmp_path, caplog, capsys):
    config = runs.settings(small_model, runs.write_corpus(tmp_path), training={"updates": 1})
    config |= bucket.settings
    secrets = {"key": "hush-1", "secret": "hush-2", "client_kwargs": {"region_name": "us-east-1"}}
    config["storage_options"]["s3"] |= secrets
    path = runs.write_config(tmp_path / "config.yaml", config)
    with caplog.at_level(logging.INFO, "tfseq"):
        assert cli.run(["train", f"--config={path}", f"--model_dir={tmp_path / 'out/model'}"]) == 0
        reports = [f"--json={tmp_path / 'out/a.json'}", f"--html={tmp_path / 'out/a.html'}"]
        assert cli.run(["check", f"--config={path}", *reports]) == 0
        for bad in [
            "storage_options.s3=hush-3",
            "cache_dir=sftp://me:hush-4@127.0.0.1/a",
            "storage_options={s3: {secret: hush-5",
            "storage_options.s3.secret.more=1",
        ]:
            assert cli.run(["check", f"--config={path}", f"--set={bad}"]) == 1
        for url in (f"{bucket.proxy.url}/a?Signature=hush-6", "s3://me:hush-7@a/b"):
            for command in [
                ["check", f"--config={url}"],
                ["cache", f"--cache_dir={url}"],
                ["train", f"--config={path}", f"--model_dir={url}"],
                ["predict", f"--model_dir={url}"],
                ["export", f"--config={path}", "--preprocessing_only", f"--output={url}"],
                ["tokenize", f"--config={path}", "--feature=source", f"--input={url}"],
            ]:
                assert cli.run(command) == 1
    written = [each.read_bytes() for each in (tmp_path / "out").rglob("*") if each.is_file()]
    shown = [caplog.text, *capsys.readouterr(), repr(tfseq.load_config(path))]
    assert not any(b"hush" in each for each in [*written, *map(str.encode, shown)])
    saved = yaml.safe_load((tmp_path / "out/model/resolved_config.yaml").read_text())
    assert saved["storage_options"]["s3"]["endpoint_url"] == bucket.proxy.url


def test_a_client_that_is_missing_is_named(local, monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(tfseq.ConfigError, match='gs://.*extra "gcs"'):
        tfseq.make_input_fn(local | {"cache_dir": "gs://a/cache"})
    with pytest.raises(tfseq.ConfigError, match="Cannot open nowhere://a.*Check its scheme"):
        tfseq.make_input_fn(local | {"cache_dir": "nowhere://a"})
