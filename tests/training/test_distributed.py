import subprocess
import sys

import pytest
import torch
from factories import TEMPLATES, write_image_folder

import signtree
from signtree import SigntreeError
from signtree.training.engine.config import raise_batch_size
from signtree.training.recipes.loader import load_recipe

# Each process takes its shard of one batch. Without batch normalization, the averaged step must
# equal the step of a single process on the whole batch.
SHARDED_TRAINING_SCRIPT = """
import sys, types, torch
from signtree.training.engine import devices
from signtree.training.engine.distributed import DistributedContext
from signtree.training.engine.loop import TrainingBudget, TrainingState, run_training_steps
from signtree.training.engine.optimizer import Optimizer
from signtree.training.recipes.schema import OptimizerConfig

devices.has_native_bfloat16 = lambda device: False
context = DistributedContext.from_environment()
torch.manual_seed(0)
network = torch.nn.Conv2d(3, 2, 1)
shard = torch.randn(8, 3, 4, 4)[context.rank :: context.world_size]
batch = types.SimpleNamespace(inputs=shard, compute_loss=lambda outputs: outputs.square().mean())
optimizer = Optimizer(network, OptimizerConfig(kind="adam", warmup_steps=1))
with context.join_process_group(torch.device("cpu")):
    budget = TrainingBudget(20)
    list(run_training_steps(network, optimizer, lambda *_: batch, budget, TrainingState(), context))
torch.save(network.weight.detach(), f"{sys.argv[1]}/{context.rank}-of-{context.world_size}.pt")
"""

# Exit handlers run in reverse order, so this one runs after the process group's.
THREADS_AT_EXIT_SCRIPT = """
import atexit, pathlib, torch
from signtree.training.engine.distributed import DistributedContext

def report_gloo_threads():
    names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
    print(f"gloo runs: {any('gloo' in name for name in names)}", flush=True)

atexit.register(report_gloo_threads)
context = DistributedContext.from_environment()
with context.join_process_group(torch.device("cpu")):
    network = torch.nn.Linear(2, 2)
    torch.optim.Adam(network.parameters())
    context.wrap_data_parallel(network)(torch.ones(1, 2)).sum().backward()
    context.broadcast_bytes(b"model")
    report_gloo_threads()
"""


def run_two_processes(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    return subprocess.run(
        [*launcher, *map(str, arguments)], capture_output=True, text=True, timeout=300
    )


def train_in_two_processes(*arguments):
    return run_two_processes("-m", "signtree", "train", *arguments, "--device", "cpu")


def test_two_processes_match_single_process_steps(tmp_path):
    script_path = tmp_path / "step.py"
    script_path.write_text(SHARDED_TRAINING_SCRIPT)
    subprocess.run([sys.executable, script_path, tmp_path], check=True)
    assert run_two_processes(script_path, tmp_path).returncode == 0
    main_weights = torch.load(tmp_path / "0-of-2.pt")
    assert torch.equal(main_weights, torch.load(tmp_path / "1-of-2.pt"))
    torch.testing.assert_close(main_weights, torch.load(tmp_path / "0-of-1.pt"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the threads' names from /proc")
def test_gloo_threads_stop_before_exit(tmp_path):
    script_path = tmp_path / "exit.py"
    script_path.write_text(THREADS_AT_EXIT_SCRIPT)
    result = run_two_processes(script_path)
    assert result.returncode == 0, result.stderr
    assert (result.stdout.count("runs: True"), result.stdout.count("runs: False")) == (2, 2)


def test_two_processes_write_one_model_of_equal_accuracy(
    toy_data, quick_recipe, toy_model, tmp_path
):
    output_path = tmp_path / "out/m.signtree"
    options = ["--recipe", quick_recipe, "--hierarchy", "auto", "--minutes", 30, "--epochs", 4]
    result = train_in_two_processes(toy_data, "--out", output_path, *options)
    assert result.returncode == 0, result.stderr
    assert (result.stdout.count("started from"), result.stderr.count("Epoch 4")) == (1, 1)
    assert list(output_path.parent.iterdir()) == [output_path]
    test_directory = write_image_folder(tmp_path / "unseen", seed=5)
    expected_accuracy = signtree.evaluate(test_directory, toy_model).accuracy
    assert signtree.evaluate(test_directory, output_path).accuracy == expected_accuracy


@pytest.mark.parametrize("task", ["detect", "upscale"])
def test_detector_and_upscaler_train_in_two_processes(task, toy_data, tmp_path):
    data_arguments = ["--drawings", TEMPLATES] if task == "detect" else [toy_data]
    output_path = tmp_path / "m.signtree"
    options = ["--task", task, "--out", output_path, "--epochs", 0.02]
    result = train_in_two_processes(*data_arguments, *options)
    assert result.returncode == 0, result.stderr
    assert signtree.info(output_path).task == task


@pytest.mark.parametrize(("world_size", "expected"), [(1, 64), (4, 64), (6, 96), (8, 128)])
def test_batch_size_is_raised_for_up_to_eight_processes(world_size, expected):
    assert raise_batch_size(load_recipe("fast"), world_size).batch_size == expected


def test_world_size_too_large_for_batch_is_rejected(toy_data, tmp_path, monkeypatch):
    environment = {
        "TORCHELASTIC_RUN_ID": "a",
        "RANK": "0",
        "WORLD_SIZE": "16",
        "LOCAL_RANK": "0",
        "LOCAL_WORLD_SIZE": "1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SigntreeError, match="batch_size = 256"):
        signtree.train(toy_data, tmp_path / "m.signtree", device="cpu")
