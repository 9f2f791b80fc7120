"""Times the native `fobo` command, small and at ten times the size.

cargo build --release -p fobo-cli && python benchmarks/command_line.py target/release/fobo

Further arguments select among runs, tables, curves and candidates.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DIMENSIONS = 10
NAMES = [f"x{i}" for i in range(DIMENSIONS)]
SPACE = [f"--param={name}=-1..1" for name in NAMES]


def time_command(
    label: str, command: list[str], repeat_count: int = 1, trial_count: int = 1
) -> None:
    """Prints the minimum wall-clock and CPU times, each over `trial_count`, and the peak memory."""
    wall_times, cpu_times, memory = [], [], 0
    for _ in range(repeat_count):
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            sys.exit(f"{label} failed")
        wall_times.append(time.perf_counter() - start)
        cpu_times.append(usage.ru_utime + usage.ru_stime)
        memory = usage.ru_maxrss // 1024
    wall, cpu = (1000 * min(times) / trial_count for times in (wall_times, cpu_times))
    print(f"{label:36} {wall:9.1f} ms {cpu:9.1f} ms of CPU {memory:6} MB", flush=True)


def write_table(path: Path, row_count: int) -> None:
    """The sphere function with its gradient at random points."""
    rng = random.Random(0)
    with path.open("w") as table:
        print(*NAMES, "value", *(f"gradient.{name}" for name in NAMES), sep=",", file=table)
        for _ in range(row_count):
            point = [rng.uniform(-1, 1) for _ in NAMES]
            print(*point, sum(x * x for x in point), *(2 * x for x in point), sep=",", file=table)


def write_candidates(path: Path, row_count: int) -> None:
    """Named rows of 100 random descriptors."""
    rng = random.Random(0)
    with path.open("w") as table:
        print("name", *(f"d{i}" for i in range(100)), sep=",", file=table)
        for index in range(row_count):
            print(f"c{index}", *(f"{rng.random():.4f}" for _ in range(100)), sep=",", file=table)


def time_runs(fobo: str, directory: Path) -> None:
    for budget in (100, 1000):
        run = [fobo, "run", f"--store={directory}/run{budget}.db", *SPACE, "--method=random"]
        run += ["--quiet", f"--budget={budget}", "--", "echo", "{x0}"]
        time_command(f"run of {budget:,}, per trial", run, trial_count=budget)


def time_tables(fobo: str, directory: Path) -> None:
    for row_count in (10_000, 100_000):
        table, store = directory / "table.csv", f"--store={directory}/{row_count}.db"
        write_table(table, row_count)
        time_command(f"import of {row_count:,} rows", [fobo, "import", str(table), store, *SPACE])
        for output_format in ("csv", "json", "table"):
            time_command(
                f"  trials as {output_format}", [fobo, "trials", store, f"--format={output_format}"]
            )
        time_command("  best", [fobo, "best", store])
        time_command("  report", [fobo, "report", store])
        time_command("  ask", [fobo, "ask", store])
        time_command("  tell", [fobo, "tell", store, str(row_count), "1"])
        ask = [fobo, "ask", f"--store={directory}/warm{row_count}.db", *SPACE]
        time_command(
            "  ask with it as warm start", [*ask, f"--warm-start={directory}/{row_count}.db"]
        )


def time_curves(fobo: str, directory: Path) -> None:
    for report_count in (10_000, 100_000):
        log, store = directory / "curve.log", f"--store={directory}/curve{report_count}.db"
        reports = ({"step": step, "value": 1 / step} for step in range(1, report_count + 1))
        log.write_text("".join(f"training...\n{json.dumps(report)}\n" for report in reports))
        run = [fobo, "run", store, *SPACE, "--quiet", "--budget=1", f"--max-steps={report_count}"]
        time_command(f"run with {report_count:,} reports", [*run, "--", "cat", str(log)])
        time_command("  ask", [fobo, "ask", store])
        time_command("  report-step", [fobo, "report-step", store, "1", "0.5"], repeat_count=3)
        time_command("  trials as json", [fobo, "trials", store, "--format=json"])


def time_candidates(fobo: str, directory: Path) -> None:
    for row_count in (10_000, 100_000):
        table, store = directory / "rows.csv", f"--store={directory}/rows{row_count}.db"
        write_candidates(table, row_count)
        ask = [fobo, "ask", store]
        time_command(f"ask among {row_count:,} candidates", [*ask, f"--candidates={table}"])
        time_command("  ask again, from the store", ask)
        time_command("  tell", [fobo, "tell", store, "0", "1"])


def main() -> None:
    fobo = str(Path(sys.argv[1]).resolve())
    groups = {
        "runs": time_runs,
        "tables": time_tables,
        "curves": time_curves,
        "candidates": time_candidates,
    }
    time_command("--help", [fobo, "--help"], repeat_count=200)
    for name in sys.argv[2:] or groups:
        with tempfile.TemporaryDirectory() as directory:
            groups[name](fobo, Path(directory))


if __name__ == "__main__":
    main()
