"""The files in cluster/ and infra/, as far as they can be checked without a cloud."""

import importlib.metadata
import json
import re

import pytest
import yaml
from packaging.requirements import Requirement
from ray.autoscaler._private.util import prepare_config, validate_config

import popout
from popout.executors.nodes import CPU_NODE
from tests.support.clusters import ROOT


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


@pytest.mark.parametrize("cloud", ["aws", "gcp"])
def test_an_autoscaler_file_is_valid_pinned_and_closed(cloud):
    config = prepare_config(read(f"cluster/{cloud}.yaml"))  # With Ray's defaults filled in.
    validate_config(config)
    text, types = json.dumps(config), config["available_node_types"]
    assert config["auth_mode"] == "token"
    for unwanted in ("0.0.0.0", "pip install", "latest", "security_group"):
        assert unwanted not in text
    assert types["head"]["resources"] == {"CPU": 0, CPU_NODE: 1}
    assert types["cpu"]["min_workers"] == types["gpu"]["min_workers"] == 0
    assert [CPU_NODE in types[name]["resources"] for name in ("cpu", "gpu")] == [True, False]
    assert "spot" in json.dumps(types["cpu"]).lower()


@pytest.mark.parametrize("name", ["ray-cluster", "ray-job"])
def test_a_kuberay_manifest_is_pinned_and_closed(name):
    spec = read(f"cluster/kuberay/{name}.yaml")["spec"]
    spec = spec.get("rayClusterSpec", spec)
    assert (spec["rayVersion"], spec["authOptions"]) == ("2.61.0", {"mode": "token"})
    head = spec["headGroupSpec"]
    assert (head["serviceType"], head["rayStartParams"]["num-cpus"]) == ("ClusterIP", "0")
    assert json.loads(head["rayStartParams"]["resources"][1:-1].replace("\\", "")) == {CPU_NODE: 1}
    assert {group["minReplicas"] for group in spec["workerGroupSpecs"]} == {0}


@pytest.mark.parametrize("kind", ["cpu", "cuda"])
def test_an_image_states_the_home_into_which_ray_mounts_its_token(kind):
    text = (ROOT / f"infra/Dockerfile.{kind}").read_text()
    (user,) = re.findall(r"useradd --create-home .* (\w+)\n", text)
    assert f"\nENV HOME=/home/{user}\n" in text


def test_compose_publishes_only_on_loopback():
    services = read("infra/compose.yaml")["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.partition(":")[0] for port in ports} == {"127.0.0.1"}
    assert services["head"]["environment"]["RAY_AUTH_MODE"] == "token"


def test_every_file_names_this_release_and_its_ray():
    files = [
        file for name in ("cluster", "infra") for file in (ROOT / name).rglob("*") if file.is_file()
    ]
    text = "".join(file.read_text() for file in files if file.suffix != ".pyc")
    assert set(re.findall(r"popout:([\d.]+)-", text)) == {popout.__version__}
    (pinned,) = re.findall(r"\nray==([\d.]+)", text)
    needs = map(Requirement, importlib.metadata.requires("popout"))
    assert all(pinned in need.specifier for need in needs if need.name == "ray")
    assert set(re.findall(r'rayVersion: "([\d.]+)"', text)) == {pinned}


def test_the_bucket_policy_cannot_change_the_photos():
    for statement in json.loads((ROOT / "infra/bucket-policy.json").read_text())["Statement"]:
        if "PHOTOS" in str(statement["Resource"]):
            assert statement["Action"] in ("s3:ListBucket", "s3:GetObject")
