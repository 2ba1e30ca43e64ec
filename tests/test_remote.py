"""Logs in buckets, and runs on a Dask cluster. All servers run on loopback."""

import gzip
import io
import json
import os
import re
import signal
import time
import zipfile
from urllib.parse import unquote, urlsplit

import boto3
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from loopback import serving
from manual import arguments_of, command_lines
from moto.server import ThreadedMotoServer
from nights import add_day, day, results
from running import Tool

import cachewhy
from cachewhy.config import Config
from cachewhy.errors import CachewhyError
from cachewhy.ingest import schedule
from cachewhy.ingest.remote import without_login
from cachewhy.jobs.analysis import run
from cachewhy.prompts.spool import SpoolReader
from cachewhy.workers import Workers
from cachewhy_samples.writing import json_lines

SECRET = "test/secret+key"


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address, nothing = f"127.0.0.1:{server.get_host_and_port()[1]}", str(tmp_path_factory.mktemp("aws") / "none")
    settings = {
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": SECRET,
        "REGION": "us-east-1",
        "DEFAULT_REGION": "us-east-1",
        "ENDPOINT_URL": f"http://{address}",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": nothing,
        "SHARED_CREDENTIALS_FILE": nothing,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        yield address
    server.stop()


class Bucket:
    def __init__(self, endpoint, name):
        self.name, self.options = name, f"?region=us-east-1&scheme=http&endpoint_override={endpoint}"
        self.client = boto3.client("s3", endpoint_url=f"http://{endpoint}")
        self.client.create_bucket(Bucket=name)

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def url(self, key, login=""):
        return f"s3://{login}{self.name}/{key}{self.options}"


@pytest.fixture
def bucket(endpoint):
    return Bucket(endpoint, f"logs-{time.monotonic_ns()}")


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """The same three days, read from disk."""
    tool = Tool(tmp_path_factory.mktemp("local"))
    tool.analyze(*(add_day(tool.folder / "logs", number, is_broken=number == 2) for number in (1, 2, 3)))
    return tool


def test_a_prefix_is_read_like_a_folder_and_only_once(tool, bucket, local):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as members:
        members.writestr("day3.jsonl", json_lines(day(3)))
    bucket.put("app/hour=08%3A00/which day?.jsonl", json_lines(day(1)))
    bucket.put("app/day2.jsonl.gz", gzip.compress(json_lines(day(2, True))))
    bucket.put("app-other/day4.jsonl", json_lines(day(4)))
    assert not tool.analyze(bucket.url("app/")).warnings
    bucket.put("app/day3.zip", archive.getvalue())
    outcome = tool.analyze(bucket.url("app"))
    assert (outcome.files_read, outcome.files_skipped) == (1, 2)
    assert results(tool) == results(local)
    assert cachewhy.prune(source=bucket.url("app/day3.zip"), db=tool.db)["requests"].item() == 40


def test_a_large_object_is_read_in_ranges_and_again_when_replaced(tool, bucket, local, monkeypatch):
    monkeypatch.setattr(schedule, "SMALL_FILE_BYTES", 100_000)
    monkeypatch.setattr(schedule, "PART_BYTES", 100_000)
    for days in (day(1), day(1) + day(2, True) + day(3)):
        bucket.put("all.jsonl", json_lines(days))
        outcome = tool.analyze(bucket.url("all.jsonl"))
    assert (outcome.new_requests, outcome.duplicates) == (80, 40)
    assert results(tool)[:3] == results(local)[:3]


def test_a_login_in_the_address_is_neither_stored_nor_shown(tool, bucket):
    bucket.put("app/day1.jsonl", json_lines(day(1)))
    login = f"test:{SECRET}@"
    tool.analyze(bucket.url("app", login))
    stored = tool.rows("select paths[1], source_file, feed from runs, sources, internal.feeds")
    assert stored == [(prefix := f"s3://{bucket.name}/app", f"{prefix}/day1.jsonl", prefix)]
    for wrong in (bucket.url("nothing", login), bucket.url("app", login) + "&no_such_option=1"):
        with pytest.raises(CachewhyError, match=f"Cannot list s3://{bucket.name}/") as refusal:
            tool.analyze(wrong)
        assert "secret" not in str(refusal.value)


def test_a_google_bucket_is_read(tool, endpoint, monkeypatch):
    content = json_lines(day(1))
    entry = {"bucket": "logs", "name": "app/day1.jsonl", "size": str(len(content)), "updated": "2026-12-02T00:00:00Z"}

    def storage(path, headers):
        address = urlsplit(path)
        name = unquote(address.path.partition("/b/logs/o")[2])
        if name not in ("", f"/{entry['name']}"):
            return 404, {}, [b"{}"]
        if "alt=media" in address.query:
            start = int(re.search(r"\d+", headers.get("range", "0"))[0])
            return 200, {"content-length": len(content) - start}, [content[start:]]
        return 200, {}, [json.dumps(entry if name else {"items": [entry]}).encode()]

    with serving(storage) as address:
        host = address.removeprefix("http://")
        monkeypatch.setenv("GCE_METADATA_ROOT", host)
        url = f"gs://anonymous@logs/app?scheme=http&endpoint_override={host}&retry_limit_seconds=5"
        # In another process, as PyArrow keeps the interpreter's lock while it waits for this server.
        assert "40 new calls" in tool.cli("analyze", url, timeout=60).stderr
    assert tool.value("select source_file from sources") == "gs://logs/app/day1.jsonl"


def test_an_at_sign_in_a_key_or_an_option_is_no_login():
    assert without_login("s3://logs/ada@shop/a:b@c?endpoint_override=host:9000") == "s3://logs/ada@shop/a:b@c"
    assert without_login("gs://logs?endpoint_override=host:9000&project_id=a@b") == "gs://logs"


@pytest.fixture(scope="module")
def cluster(endpoint):
    """Its workers inherit the settings for the local S3 server."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_gives_the_same_result_although_a_worker_is_killed(tool, cluster, local, monkeypatch):
    monkeypatch.setattr(schedule, "SMALL_FILE_BYTES", 100_000)
    monkeypatch.setattr(schedule, "PART_BYTES", 100_000)
    killed = tool.folder / "killed"

    class Assassin(WorkerPlugin):
        """Kills the first worker that begins its second task."""

        begun = 0

        def transition(self, key, start, finish, **details):
            self.begun += finish == "executing"
            if self.begun == 2 and not killed.exists():
                killed.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)

    cluster.register_plugin(Assassin())
    run([local.folder / "logs"], tool.db, Config(), cluster.scheduler.address)
    assert killed.exists()
    assert results(tool) == results(local)


def test_a_cluster_replays_and_plans_without_the_scratch_folder(tool, cluster, local, monkeypatch):
    sent, submit = [], Workers._started

    def noting(workers, task):
        readers = [given for given in getattr(task, "args", ()) if isinstance(given, SpoolReader)]
        sent.extend((task.func.__name__, workers.are_remote, reader.path.is_file()) for reader in readers)
        return submit(workers, task)

    monkeypatch.setattr(Workers, "_started", noting)
    run([local.folder / "logs"], tool.db, Config(), cluster.scheduler.address)
    assert set(sent) == {("_judge_bodies", True, False), ("_plan", True, False)}
    assert results(tool) == results(local)


@pytest.mark.parametrize("line", command_lines("bucket"))
def test_a_command_in_the_manual_reads_a_bucket(tool, endpoint, cluster, line):
    logs = Bucket(endpoint, "logs")
    logs.put("llm/1.jsonl", json_lines(day(1)))
    line = line.replace("s3://logs/llm/ ", logs.url("llm/") + " ")
    line = line.replace("minio.internal:9000", endpoint).replace("tcp://scheduler:8786", cluster.scheduler.address)
    done = tool.cli(*arguments_of(line))
    assert done.returncode == 0, done.stderr
    assert tool.value("select count(*) from requests") == len(day(1))
