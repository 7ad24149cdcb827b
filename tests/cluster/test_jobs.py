"""One real cluster with a job server and an autoscaler: a head without CPUs, and S3."""

import contextlib
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

import popout
from cluster.local import local_cluster
from popout.models import registry
from popout.ops.png import encode_png
from tests.support.clusters import ROOT, Cluster
from tests.support.photos import decode, iou, jpeg, photo
from tests.support.runs import COMMAND, command, fill, names, results, run, wait_for
from tests.support.training import draw_set, kinds, stages

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(s3_server, tmp_path_factory):
    nodes = {
        "XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache")),
        "HF_HOME": os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface")),
        "PYTHONPATH": str(ROOT / "tests/support/no_gpu"),
        "STAND_IN_GPU": "1",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    }
    with local_cluster(nodes=2, gpus=1, idle=12, **nodes) as reach:
        sockets = Path(reach["RAY_AUTH_TOKEN_PATH"]).with_name("session_latest") / "sockets"
        for number in range(1, 30):  # As if that many nodes had come and gone.
            (sockets / f"plasma_store.{number}").touch()
        yield Cluster(reach)


def stored(out, prefix):
    return {
        name for name in names(out / "stages") if name.startswith(prefix) and "_done" not in name
    }


def assert_same_model(first, second):
    ours, theirs = ((out / "model.json").read_json() for out in (first, second))
    assert (ours["files"], ours["patches"]) == (theirs["files"], theirs["patches"])
    for stage, scores in ours["validation"].items():
        assert scores == pytest.approx(theirs["validation"][stage], abs=1e-6)


def test_a_run_scales_up_from_zero_survives_a_lost_node_and_lets_its_workers_go(
    cluster, s3, bucket, disk
):
    for place in (disk, bucket):
        fill(place / "in", 10)
    with tarfile.open((disk / "in/more.tar").path, "w") as archive:
        for number in range(290):
            archive.add((disk / f"in/{number % 10:04}.jpg").path, f"{number}.jpg")
    (bucket / "in/more.tar").write((disk / "in/more.tar").read())
    for name in ("model.json", "model.onnx"):
        (bucket / "my model" / name).write((registry.find("default").path / name).read_bytes())
    requests = []
    s3.fault = lambda *request: requests.append(request)

    assert not cluster.workers()
    with contextlib.ExitStack() as stack:
        with s3.holding("PUT", ".png", after=20) as held:
            arguments = bucket / "in", bucket / "out", "--model", bucket / "my model"
            finish = stack.enter_context(cluster.job("run", *arguments))
            wait_for(lambda: len(cluster.busy_workers("popout.executors.sandbox")) == 2)
            wait_for(held.is_set)
            cluster.lose_a_node("popout.executors.sandbox")
        status, log = finish()

    assert status == 0, log
    for line in ("device: cpu", "300/300 images", "300 ok, 0 failed."):
        assert line in log
    assert {node["resources_total"].get("GPU") for node in cluster.nodes()} == {None}
    assert sum(method == "GET" and path.endswith("model.onnx") for method, path in requests) == 1
    run(disk / "in/000*.jpg", disk / "out")
    alone, together = results(disk / "out"), results(bucket / "out")
    assert len(together) == 300
    for row in together.values():
        twin = alone[f"{row['width'] - 320:04}.jpg"]
        assert (bucket / "out" / row["mask"]).read() == (disk / "out" / twin["mask"]).read()
        assert (row["objects"], row["weights"]) == (twin["objects"], twin["weights"])
    assert "test-secret" not in log + (bucket / "out/run.json").read().decode() + str(together)
    wait_for(lambda: not cluster.workers())


def test_rst_survives_a_node_lost_in_sampling_and_one_in_growing(cluster, s3, bucket, disk):
    recipe = b"[features]\nscales = [0.5]\n[forest]\ntrees = 60\n[inference]\nstrides = [3]"
    for place in (disk, bucket):
        draw_set(place / "data", 270)  # Two shards.
        (place / "recipe.toml").write(recipe)

    def arguments(place):
        return place / "data", place / "out", "--preset", "quick", "--recipe", place / "recipe.toml"

    with contextlib.ExitStack() as stack:
        with s3.holding("PUT", "/trees-", after=3) as growing:
            with s3.holding("PUT", "/patches-") as sampling:
                finish = stack.enter_context(cluster.job("train-rst", *arguments(bucket)))
                wait_for(sampling.is_set)
                cluster.lose_a_node("ray::Map")
                assert not stored(bucket / "out", "patches")
            wait_for(growing.is_set)
            cluster.lose_a_node("ray::task")
            assert len(stored(bucket / "out", "trees")) <= 3
        alone = command("train", "rst", *arguments(disk), "--workers", 1)
        status, log = finish()

    assert (status, alone.returncode) == (0, 0), log + alone.stderr
    assert_same_model(bucket / "out", disk / "out")


def test_ssd_survives_a_node_lost_in_extracting_and_one_in_fitting(cluster, s3, bucket, disk):
    for place in (disk, bucket):
        draw_set(place / "data", 60)
        (place / "recipe.toml").write(b"[training]\nepochs = 5\n")

    def arguments(place):
        options = "--preset", "quick", "--recipe", place / "recipe.toml", "--workers", 2
        return place / "data", place / "out", *options, "--device", "cpu"

    with contextlib.ExitStack() as stack:
        with s3.holding("PUT", "/scores.json", after=2) as fitting:
            with s3.holding("PUT", "/proposals-") as extracting:
                finish = stack.enter_context(cluster.job("train-ssd", *arguments(bucket)))
                wait_for(extracting.is_set)
                cluster.lose_a_node("ray::Map")
                assert not stored(bucket / "out", "proposals")
            wait_for(fitting.is_set, 500)
            cluster.lose_a_node("RayTrainWorker")
            assert "fit" not in kinds(stages(bucket / "out"))
        alone = command("train", "ssd", *arguments(disk))
        status, log = finish()

    assert (status, alone.returncode) == (0, 0), log + alone.stderr
    assert "continuing after epoch" in log
    # Equal to the bit: so the optimiser, the schedule and the batches went on as they were.
    assert_same_model(bucket / "out", disk / "out")


def test_a_network_is_trained_and_maps_are_scored_as_they_are_locally(cluster, bucket, disk):
    model = popout.load()
    recipe = b"[training]\nepochs = 1\nbatch = 2\ntuned_blocks = 1\n[mix]\nscenes = 0.2\n"
    for place in (disk, bucket):
        for number in range(10):
            (place / f"data/images/{number}.jpg").write(jpeg(number))
            (place / f"data/masks/{number}.png").write(
                encode_png(model.predict(photo(number)).mask)
            )
        (place / "recipe.toml").write(recipe)

    def arguments(place):
        return (
            place / "data",
            place / "out",
            "--init",
            "fast",
            "--recipe",
            place / "recipe.toml",
            "--device",
            "cpu",
        )

    with cluster.job("train-net", *arguments(bucket)) as finish:
        alone = command("train", "net", *arguments(disk))
        status, log = finish()
    assert (status, alone.returncode) == (0, 0), log + alone.stderr
    # A node has one core and this machine more, so sums are taken in another order.
    theirs, ours = (
        json.loads((place / "out/model.json").read())["validation"] for place in (bucket, disk)
    )
    assert theirs["int8"] == pytest.approx(ours["int8"], abs=0.01)

    with cluster.job(
        "eval", bucket / "data/images", "--masks", bucket / "data/masks", "--json"
    ) as finish:
        status, log = finish()
    (expected,) = popout.evaluate((disk / "data/images").path, (disk / "data/masks").path)
    assert status == 0, log
    (found,), _ = json.JSONDecoder().raw_decode(log, log.index("[\n  {"))
    for name, value in expected.metrics.scores().items():
        assert found[name] == pytest.approx(value, abs=1e-6)


def test_cuda_work_brings_up_a_gpu_node_and_runs_there(cluster, s3, bucket, disk):
    for place in (disk, bucket):
        fill(place / "in", 12)
    arguments = bucket / "in", bucket / "out", "--device", "cuda", "--model", "rst"
    with contextlib.ExitStack() as stack:
        with s3.holding("PUT", ".png"):
            finish = stack.enter_context(cluster.job("run", *arguments))
            wait_for(lambda: cluster.busy_workers("popout.executors.sandbox", "gpu"))
            assert not cluster.busy_workers("popout.executors.sandbox", "cpu")
        status, log = finish()
    assert status == 0, log
    assert "device: cuda" in log
    run(disk / "in", disk / "out", model="rst")
    for row in results(disk / "out").values():
        assert (
            iou(*(decode((place / "out" / row["mask"]).read()) for place in (disk, bucket))) > 0.95
        )


def test_a_failed_command_is_a_failed_job_and_the_server_wants_its_token(cluster, bucket):
    with cluster.job("run", bucket / "absent; echo $HOME", bucket / "out") as finish:
        status, log = finish()
    assert status != 0
    assert "absent; echo $HOME does not exist" in log
    assert "FAILED" in {job["status"] for job in cluster.get("/api/jobs/").json()}
    assert cluster.get("/api/jobs/", token=False).status_code == 401


def test_a_worker_with_another_version_is_an_error_at_the_start(cluster, bucket):
    older = cluster.environment | {"PYTHONPATH": str(ROOT / "tests/support/other_version")}
    ended = command(
        "run", fill(bucket / "in", 1), bucket / "out", "--address", cluster.address, env=older
    )
    assert ended.returncode == 1
    assert f"has popout {popout.__version__}, and the driver has popout 0.0.1" in ended.stderr
    assert not (bucket / "out/run.json").exists()


def test_a_path_that_workers_cannot_see_is_an_error_at_the_start(cluster, bucket, disk):
    private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs own "$0" && "$@"', disk.path]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("this user cannot give a process a disk of its own")
    line = [*COMMAND, "run", str(fill(bucket / "in", 1)), disk.path, "--address", cluster.address]
    ended = subprocess.run(
        [*private, *line], env=cluster.environment, capture_output=True, text=True
    )
    assert ended.returncode == 1
    assert f"cannot see {disk.path}.\n       It is a local path" in ended.stderr
