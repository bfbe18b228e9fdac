"""Measure the commands' CPU time and memory at three input sizes, by CLI, Python API and HTTP.

Memory is the peak anonymous resident set, which excludes mapped files. Requires Linux. Run it
under `taskset -c 0`, because threads that spin while they wait add CPU time.
"""

from __future__ import annotations

import argparse
import http.client
import re
import resource
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from common import Table, print_markdown_table
from serving import start_server
from sweep_inputs import EXAMPLES, InputFactory
from sweep_jobs import JOBS, SweepJob
from sweep_routes import get_cpu_seconds, measure_routes

import signtree
from signtree.media.discovery import find_files

CLIENT_COUNT = 8
_POLL_INTERVAL_S = 0.02
# Resolves the lazily imported names first, so that only the call is timed.
_TIMED_CALL = """import time, signtree
namespace = {{name: getattr(signtree, name) for name in {names!r} if name in signtree.__all__}}
start_s = time.process_time()
eval({expression!r}, namespace)
print(time.process_time() - start_s)"""


@dataclass
class ResourceUsage:
    duration_s: float = 0
    peak_memory_mb: float = 0


@contextmanager
def monitor_memory(process: subprocess.Popen) -> Iterator[ResourceUsage]:
    """Yield a `ResourceUsage` whose `peak_memory_mb` a background thread updates."""
    usage = ResourceUsage()
    stopped = Event()

    def poll_memory() -> None:
        while not stopped.wait(_POLL_INTERVAL_S):
            with suppress(OSError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                if match := re.search(r"RssAnon:\s+(\d+)", status):
                    usage.peak_memory_mb = max(usage.peak_memory_mb, int(match[1]) / 1000)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(poll_memory)
        try:
            yield usage
        finally:
            stopped.set()


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_python(*arguments: str) -> tuple[ResourceUsage, str]:
    """Run Python in an empty directory, and return its resource usage and its stdout."""
    command = [sys.executable, *arguments]
    with tempfile.TemporaryDirectory() as directory:
        start_s = get_child_cpu_seconds()
        process = subprocess.Popen(
            command, cwd=directory, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        with monitor_memory(process) as usage:
            stdout, stderr = process.communicate()
            usage.duration_s = get_child_cpu_seconds() - start_s
    # A training run as short as the sweep's saves its model, and exits with status 1.
    if process.returncode and "model is unusable" not in stderr:
        sys.exit(f"{arguments} exited with status {process.returncode}: {stderr}")
    return usage, stdout


def measure_cli(job: SweepJob, placeholders: dict[str, str]) -> ResourceUsage:
    arguments = [argument.format(**placeholders) for argument in shlex.split(job.command)]
    usage, _ = run_python("-m", "signtree", *arguments)
    return usage


def measure_python(job: SweepJob, placeholders: dict[str, str]) -> ResourceUsage:
    expression = job.expression.format(**placeholders)
    code = _TIMED_CALL.format(expression=expression, names=re.findall(r"(\w+)\(", job.expression))
    usage, stdout = run_python("-c", code)
    return ResourceUsage(float(stdout), usage.peak_memory_mb)


def measure_http(job: SweepJob, placeholders: dict[str, str]) -> ResourceUsage:
    """POST every input file from `CLIENT_COUNT` clients."""
    method, url = job.route.split()
    input_path = Path(placeholders["input"])
    paths = list(map(Path, find_files(input_path))) if input_path.is_dir() else [input_path]

    def send_requests(client_paths: list[Path]) -> None:
        with closing(http.client.HTTPConnection(address)) as connection:
            for path in client_paths:
                connection.request(method, url, path.read_bytes())
                response = connection.getresponse()
                body = response.read()
                if response.status != 200 or not body:
                    sys.exit(f"{job.route} returned status {response.status}: {body!r}")

    with (
        start_server() as (address, process),
        monitor_memory(process) as usage,
        ThreadPoolExecutor(CLIENT_COUNT) as pool,
    ):
        send_requests(paths[:1])  # Warm-up.
        shards = [paths[index::CLIENT_COUNT] for index in range(CLIENT_COUNT)]
        start_s = get_cpu_seconds(process)
        list(pool.map(send_requests, shards))
        usage.duration_s = get_cpu_seconds(process) - start_s
    return usage


INTERFACES = {"CLI": measure_cli, "Python": measure_python, "HTTP": measure_http}


def create_shared_placeholders(output_directory: Path) -> dict[str, str]:
    # The sample templates lack a stop sign, which the `add-sign` job adds.
    base_model = output_directory / "without-stop.signtree"
    if not base_model.exists():
        signtree.catalog(EXAMPLES / "drawings", base_model)
    audit_recipe = output_directory / "short.toml"
    audit_recipe.write_text('base = "audit"\nepochs = 0.1\n')
    return {
        "examples": str(EXAMPLES),
        "base_model": str(base_model),
        "tree": str(Path(__file__).absolute().parent / "bundled/gtsrb-tree.yaml"),
        "audit_recipe": str(audit_recipe),
    }


def format_usages(usages: list[ResourceUsage]) -> list[str]:
    """Return the cells for seconds, growth between the last two sizes, and megabytes."""
    durations_s = [usage.duration_s for usage in usages]
    return [
        "; ".join(f"{value:.2f}" if value < 1 else f"{value:.1f}" for value in durations_s),
        f"{durations_s[-1] / durations_s[-2]:.1f}x" if len(usages) > 1 else "",
        "; ".join(f"{usage.peak_memory_mb:.0f}" for usage in usages),
    ]


def measure_job(
    job: SweepJob, interfaces: list[str], factory: InputFactory, shared: dict[str, str]
) -> Table:
    placeholders_by_size = []
    for size in job.sizes:
        placeholders = shared | {"size": str(size)}
        if job.create_input:
            placeholders["input"] = str(job.create_input(factory, size))
        if "{map}" in job.command:
            placeholders["map"] = str(factory.create_map(size))
        placeholders_by_size.append(placeholders)
    rows: Table = []
    for interface in interfaces:
        if not {"CLI": job.command, "Python": job.expression, "HTTP": job.route}[interface]:
            continue
        usages = [INTERFACES[interface](job, values) for values in placeholders_by_size]
        title = ["", ""] if rows else [job.name, "; ".join(f"{size:,}" for size in job.sizes)]
        rows.append([*title, interface, *format_usages(usages)])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gtsrb", type=Path)
    parser.add_argument("gtsdb", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/sweep"))
    parser.add_argument("--only", default="", help="a regular expression that selects jobs by name")
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    factory = InputFactory(args.gtsrb, args.gtsdb, args.out.absolute())
    shared_placeholders = create_shared_placeholders(args.out.absolute())
    table = [["job, unit", "sizes", "interface", "CPU seconds", "growth", "MB"]]
    for job in JOBS:
        if re.search(args.only, job.name):
            table += measure_job(job, args.interfaces, factory, shared_placeholders)
    print_markdown_table(table, args.out / "sweep.md")
    if re.search(args.only, "workbench routes"):
        print_markdown_table(measure_routes(factory), args.out / "routes.md")


if __name__ == "__main__":
    main()
