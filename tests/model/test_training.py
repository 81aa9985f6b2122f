import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow.csv
import pytest
import torch
from safetensors.torch import load_file

from benchmarks.models.drives import append_to_lake
from worldtrace.cli import main
from worldtrace.model.config import PRESETS
from worldtrace.model.inference import load_model
from worldtrace.model.pretraining import finetune, pretrain
from worldtrace.model.stepper import Runtime, Stepper
from worldtrace.schemas.errors import UserError

SHORT = {"steps": 12, "validate_every": 4, "batch_size": 16}


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def losses(folder):
    return pyarrow.csv.read_csv(folder / "losses.csv").drop_columns("samples_per_second").to_pydict()


@pytest.mark.parametrize("preset", ["tiny", "paper"])
def test_the_loss_falls(drive_lake, tmp_path, monkeypatch, preset, drives):
    paper = PRESETS["paper"]
    small = replace(paper.network, width=32, feed_forward_width=64, encoder_blocks=1, decoder_blocks=2)
    monkeypatch.setitem(PRESETS, "paper", replace(paper, network=small))
    pretrain(drive_lake, tmp_path, preset, steps=80, validate_every=5, batch_size=24, learning_rate=5e-3, patience=0)
    first, *_, last = losses(tmp_path)["validation_loss"]
    assert last < 0.95 * first
    assert "<svg" in (tmp_path / "losses.svg").read_text()
    assert np.isfinite(load_model(tmp_path).recover(*drives[0], at=[-5, 20.5, 999])).all()


def test_a_killed_run_resumes_to_the_same_result_on_its_own_version(tmp_path, splits, monkeypatch):
    lake, whole, killed = tmp_path / "lake", tmp_path / "whole", tmp_path / "killed"
    append_to_lake(lake, splits)
    pretrain(lake, whole, "tiny", **SHORT)
    step, steps_run = Stepper.step, []

    def dying(self, batch, number):
        steps_run.append(number)
        if len(steps_run) == 7:
            raise KeyboardInterrupt
        return step(self, batch, number)

    monkeypatch.setattr(Stepper, "step", dying)
    with pytest.raises(KeyboardInterrupt):
        pretrain(lake, killed, "tiny", **SHORT)
    append_to_lake(lake, {"train": splits["test"]})
    pretrain(lake, killed, "tiny", **SHORT)
    assert steps_run == [*range(7), *range(4, 12)]
    assert (weights(killed), losses(killed)) == (weights(whole), losses(whole))
    assert json.loads((killed / "config.json").read_text())["data"]["table_version"] == 1

    with pytest.raises(UserError, match=r"another value for seed \(0, not 1\)"):
        pretrain(lake, killed, "tiny", seed=1, **SHORT)
    pretrain(lake, killed, "tiny", runtime=Runtime(restart=True), **SHORT)
    assert json.loads((killed / "config.json").read_text())["data"]["table_version"] == 2


def test_filled_points_play_no_part(drive_lake, drive_shards, tmp_path):
    for name, source in (("lake", drive_lake), ("shards", drive_shards)):
        pretrain(source, tmp_path / name, "tiny", **SHORT)
    assert losses(tmp_path / "lake")["train_loss"] == losses(tmp_path / "shards")["train_loss"]


def test_early_stopping_keeps_the_best_weights(drive_lake, tmp_path, monkeypatch):
    scripted, seen = iter([3.0, 2.0, 2.5, 2.1, 1.0]), []

    def validate(self, batches):
        seen.append(self.network.head.weight.detach().cpu().clone())
        return next(scripted)

    monkeypatch.setattr(Stepper, "validate", validate)
    progress = pretrain(drive_lake, tmp_path, "tiny", steps=100, validate_every=2, patience=2, batch_size=8)
    assert (progress.best_step, progress.step) == (4, 8)
    assert torch.equal(load_file(tmp_path / "model.safetensors")["head.weight"], seen[1])


def test_two_processes_under_torchrun_keep_one_network(drive_lake, tmp_path):
    two_ranks(drive_lake, tmp_path, "cpu")


def two_ranks(drive_lake, tmp_path, device, first=""):
    script = tmp_path / "each_rank.py"
    script.write_text(
        "import os, sys, torch\n"
        "from worldtrace.cli import main\n"
        "from worldtrace.model.stepper import Stepper\n"
        "step = Stepper.step\n"
        "def spy(self, batch, number):\n"
        "    loss = step(self, batch, number)\n"
        "    torch.save((loss, self.network.state_dict()), f'{sys.argv[0]}.{os.environ[\"RANK\"]}')\n"
        "    return loss\n"
        "Stepper.step = spy\n"
        f"{first}\nmain()\n"
    )
    launch = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    arguments = [
        "pretrain",
        "--preset=tiny",
        "--steps=6",
        f"--device={device}",
        "--lake",
        drive_lake,
        "--out",
        tmp_path / "m",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    command = [sys.executable, "-m", "torch.distributed.run", *launch, script, *arguments]
    done = subprocess.run(command, env=os.environ | loopback, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("holds the weights of step 6") == 1
    (loss_0, weights_0), (loss_1, weights_1) = (torch.load(f"{script}.{rank}", "cpu") for rank in range(2))
    assert loss_0 != loss_1  # each had its own batch
    torch.testing.assert_close(weights_0, weights_1, atol=0, rtol=0)
    torch.testing.assert_close(load_file(tmp_path / "m" / "model.safetensors"), dict(weights_0), atol=0, rtol=0)


def test_finetuning_starts_from_the_bundled_weights(drive_lake, tmp_path, model):
    main(["finetune", "prediction", "--lake", str(drive_lake), "--out", str(tmp_path), "--steps=2", "--split=all"])
    config = json.loads((tmp_path / "config.json").read_text())
    assert (config["parent"], config["sampling"]["mask_shares"]) == ("bundled", [0, 0, 0, 1])
    change = (load_model(tmp_path, "cpu").network.head.weight - model.network.head.weight).abs().max()
    assert 0 < change < 0.01
    with pytest.raises(UserError, match="would be overwritten"):
        finetune("recovery", drive_lake, tmp_path, tmp_path)


def test_finetuning_that_does_harm_keeps_the_weights_that_it_began_with(drive_lake, tmp_path, model):
    progress = finetune("recovery", drive_lake, tmp_path, steps=3, batch_size=8, learning_rate=0.5)
    assert (progress.best_step, progress.step) == (0, 3)
    assert load_model(tmp_path).version == model.version


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--steps=0"], "steps must be above zero"),
        (["--epochs=nan"], "epochs must be above zero"),
        (["--split=dev"], "no split 'dev'"),
        (["--version=9"], "no version 9"),
        (["--version=0"], "no trajectories in its train split"),
        (["--device=cuda:99"], "no GPU"),
        (["--learning-rate=1e30", "--steps=9", "--batch-size=4"], "lower --learning-rate"),
    ],
)
def test_mistakes_get_one_line(drive_lake, tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(["pretrain", "--preset=tiny", "--lake", str(drive_lake), "--out", str(tmp_path), *arguments])
