"""The command line on scripts as they are really written: argparse, Hydra and YAML."""

import json
import shlex
import subprocess
import sys

import pytest
import yaml

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and paths")

ARGPARSE_SCRIPT = """
import argparse, json, os, pathlib

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, required=True)
parser.add_argument("--use-amp", action="store_true")
parser.add_argument("--output", type=pathlib.Path)
args = parser.parse_args()
loss = args.lr + args.use_amp
print("epoch 1: val_loss=9.0")
print(f"epoch 2: val_loss=\\x1b[32m{loss!r}\\x1b[0m")
device = os.environ.get("CUDA_VISIBLE_DEVICES")
(args.output or pathlib.Path()).joinpath("metrics.json").write_text(
    json.dumps({"val": {"loss": loss}, "device": device}, indent=2)
)
print("Saved checkpoint to step_200.pt")
"""

HYDRA_APPLICATION = """
import json, logging, pathlib
import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(config):
    directory = pathlib.Path(HydraConfig.get().runtime.output_dir)
    (directory / "seen.json").write_text(json.dumps(OmegaConf.to_container(config, resolve=True)))
    logging.getLogger(__name__).info("val_loss: %r", config.model.lr)
    print("Saved checkpoint")

main()
"""

# Each is another type, or syntax, in YAML or in Hydra's overrides.
LABELS = ["no", "1e3", "null", "3.10", "", " a: b # c", 'it\'s "x"', "[a, {b}]", "\u00e9\n\u2028"]
LABELS += ["${oc.env:HOME}", "a\\${b}\\", "\\'"]


def run_fobo(directory, arguments, exit_code=0):
    command = [sys.executable, "-m", "fobo"]
    command += [sys.executable if word == "python" else word for word in shlex.split(arguments)]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=120)
    assert process.returncode == exit_code, process.stderr
    return process


def read_trials(directory, store="s.db"):
    return json.loads(run_fobo(directory, f"trials --store {store} --format json").stdout)


def declare_labels(labels):
    """One constant for each label, so that a single trial passes them all."""
    return " ".join(f"-p {shlex.quote(f'c{i}={json.dumps([x])}')}" for i, x in enumerate(labels))


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("stdout.log: val_loss={last}", "--output {dir}"),
        ("{dir}/metrics.json:/val/loss", "--output {dir}"),
        ("metrics.json:/val/loss", ""),
    ],
)
def test_argparse_script_runs_unchanged(tmp_path, source, output):
    (tmp_path / "train.py").write_text(ARGPARSE_SCRIPT)
    process = run_fobo(
        tmp_path,
        "run --store s.db -p lr=1e-5..1:log -p amp=true,false --x0 lr=0.5,amp=true --budget 2"
        " --x0 lr=1e-5,amp=false --worker-env CUDA_VISIBLE_DEVICES=3,5"
        f" --read-value '{source}' -- python train.py --lr {{lr}} {{amp:--use-amp}} {output}",
    )
    assert [trial["value"] for trial in read_trials(tmp_path)] == [1.5, 1e-5]
    metrics = [json.loads(path.read_text()) for path in tmp_path.glob("s.db.trials/*/metrics.json")]
    assert sorted(entry["device"] for entry in metrics) == ["3", "5"]
    assert not {"\r", "\x1b"} & set(process.stderr)


def test_number_in_final_log_line_is_not_a_result(tmp_path):
    (tmp_path / "train.py").write_text(ARGPARSE_SCRIPT)
    process = run_fobo(tmp_path, "run -p lr=0..1 --budget 1 -- python train.py --lr {lr}", 1)
    assert "--read-value" in process.stderr


def test_hydra_overrides_keep_types_and_text(tmp_path):
    pytest.importorskip("hydra")
    (tmp_path / "app.py").write_text(HYDRA_APPLICATION)
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/config.yaml").write_text("model: {lr: 1.0, widths: [], norm: batch}\n")
    labels = [label for label in LABELS if "\n" not in label]
    overrides = " ".join(f"+c{i}={{c{i}:hydra}}" for i in range(len(labels)))
    run_fobo(
        tmp_path,
        "run --store s.db -p model.lr=1e-5..1:log -p w=1..2:int:shape=2 -p norm=None,batch"
        f" {declare_labels(labels)} --x0 'model.lr=1e-5,w=1 2,norm=None' --budget 1"
        " --read-value 'stdout.log: val_loss: {}' -- python app.py hydra.run.dir={dir:hydra}"
        f" model.lr={{model.lr}} model.widths={{w:hydra}} model.norm={{norm:hydra}} {overrides}",
    )
    assert read_trials(tmp_path)[0]["value"] == 1e-5
    config = json.loads((tmp_path / "s.db.trials/0/seen.json").read_text())
    assert config.pop("model") == {"lr": 1e-5, "widths": [1, 2], "norm": None}
    assert list(config.values()) == labels


def test_hydra_reads_filled_configuration(tmp_path):
    pytest.importorskip("hydra")
    (tmp_path / "app.py").write_text(HYDRA_APPLICATION)
    entries = "".join(f"  - {{c{i}:hydra}}\n" for i in range(len(LABELS)))
    template = "model:\n  lr: {model.lr}\ncopy: ${model.lr}\nlabels:\n" + entries
    (tmp_path / "config.yaml").write_text(template)
    (tmp_path / "s.toml").write_text(
        """
        template = "config.yaml"
        read_value = "stdout.log: val_loss: {}"
        budget = 1
        [params]
        model.lr = "1e-5..1:log:default=1e-5"
        """
    )
    command = "python app.py --config-path {dir} hydra.run.dir={dir:hydra}"
    run_fobo(tmp_path, f"run s.toml {declare_labels(LABELS)} --x0 model.lr=1e-5 -- {command}")
    config = json.loads((tmp_path / "s.db.trials/0/seen.json").read_text())
    assert config == {"model": {"lr": 1e-5}, "copy": 1e-5, "labels": LABELS}


def test_yaml_template_keeps_types_and_text(tmp_path):
    lines = ["x: {x}", "decay: {decay}  # {decay}", "flow: {t: {t}, flag: {flag}}", "m: {m}"]
    lines += ["path: runs/{flag}", "single: '{quote}'", "block: |", "  key: {quote}", "labels:"]
    lines += [f'  - [{{c{i}:yaml}}, "<{{c{i}:yaml}}>"]' for i in range(len(LABELS))]
    (tmp_path / "config.yaml").write_text("\n".join(lines))
    run_fobo(
        tmp_path,
        "run --store s.db -p x=0..1 -p decay=0,1e-4 -p t=0..1:shape=2 -p flag=True,False"
        f""" -p 'm=0..1 when flag=False' -p "quote=it's" {declare_labels(LABELS)} --budget 1"""
        " --x0 'x=1e-5,decay=1e-4,t=0 1e-7,flag=True' --template config.yaml -- echo 1",
    )
    assert yaml.safe_load((tmp_path / "s.db.trials/0/config.yaml").read_bytes()) == {
        "x": 1e-5,
        "decay": 1e-4,
        "flow": {"t": [0.0, 1e-7], "flag": True},
        "path": "runs/True",
        "single": "it's",
        "block": "key: it's\n",
        "labels": [[label, f"<{label}>"] for label in LABELS],
    }


def test_python_reports_arrive_without_flush(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    (tmp_path / "train.py").write_text(
        "import json, time\n"
        "for step in range(1, 4):\n"
        "    print(json.dumps({'step': step, 'value': 5 - step}))\n"
        "time.sleep(600)\n"
    )
    run_fobo(tmp_path, "run --store s.db -p x=0..1 --max-steps 2 --budget 1 -- python train.py")
    trial = read_trials(tmp_path)[0]
    assert (trial["state"], trial["value"]) == ("complete", 3)
