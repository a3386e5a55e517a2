"""What can be tried of other runners on one machine, with no connection beyond loopback."""

import inspect
import socket
from importlib import import_module
from pathlib import Path

import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord.cli.main import main
from tests.cli.conftest import in_empty_folder  # noqa: F401
from tests.cli.files import features, write
from tests.pipelines import samples

RECIPES = sorted(
    {path.stem for path in Path(__file__).parent.parent.glob("pipelines/*.py")}
    - {"__init__", "make_sample_input"}
)
DRY_RUN = [
    "--runner=DataflowRunner",
    "--dry_run=true",
    "--no_auth",
    "--project=test-project",
    "--region=us-central1",
    "--temp_location=gs://bkt/tmp",
]


@pytest.fixture
def translated(monkeypatch):
    """The pipelines that DataflowRunner has translated. Any connection fails the test."""
    from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner

    for owner, name in [(socket.socket, "connect"), (socket, "getaddrinfo")]:
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("opened a connection"))
    protos, run_pipeline = [], DataflowRunner.run_pipeline

    def recording(self, *arguments, **keywords):
        result = run_pipeline(self, *arguments, **keywords)
        protos.append(result.job.proto_pipeline)
        return result

    monkeypatch.setattr(DataflowRunner, "run_pipeline", recording)
    return protos


def steps(proto):
    return " ".join(step.unique_name for step in proto.components.transforms.values())


@pytest.mark.parametrize("name", RECIPES)
def test_dataflow_translates_each_recipe(translated, name):
    import_module(f"pipelines.{name}").main([*getattr(samples, name)(), *DRY_RUN])
    (proto,) = translated
    assert ("PaddedBatch" if name == "padded_batches" else "/Publish") in steps(proto)
    assert not Path("out").exists()


def test_dataflow_translates_convert(translated, capsys):
    assert main(["convert", *samples.sequencefile_to_tfrecord(), *DRY_RUN]) == 0
    assert main(["convert", write("a.csv", "a,b\n1,2\n"), "out/part", *DRY_RUN]) == 0
    assert "beam:requirement:pardo:splittable_dofn:v1" in translated[0].requirements
    assert "Read/Cut" in steps(translated[1])
    assert "Wrote" not in capsys.readouterr().out.split("\n", 1)[1]


@pytest.mark.skipif(
    "current_only" not in inspect.signature(PipelineOptions.get_all_options).parameters,
    reason="this Beam's DaskRunner hands --runner on to Dask, which refuses it",
)
def test_the_main_job_runs_on_dask():
    from distributed import LocalCluster, default_client

    arguments = samples.sequencefile_to_tfrecord()
    assert main(["convert", "in", "local/part"]) == 0
    with LocalCluster(
        host="127.0.0.1", protocol="tcp", processes=False, dashboard_address="127.0.0.1:0"
    ) as cluster:
        runner = "--runner=apache_beam.runners.dask.dask_runner.DaskRunner"
        address = f"--dask_client_address={cluster.scheduler_address}"
        status = main(["convert", *arguments, runner, address])
        default_client().close()  # The runner leaves its client open.
    assert status == 0
    assert len(features("out")) == 200
    assert sorted(features("out"), key=repr) == sorted(features("local"), key=repr)
