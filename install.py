"""Create .venv and install bee-gym into it, with the versions in constraints.txt."""

import argparse
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts" if sys.platform == "win32" else "bin") / "python"
TORCH_CPU_WHEELS = "https://download.pytorch.org/whl/cpu/torch/"


def start_pip(*arguments: str) -> subprocess.Popen[bytes]:
    """Start `pip install` with `arguments`. It skips bytecode, which it compiles on one core."""
    command = [PYTHON, "-m", "pip", "install", "--no-compile", "-c", "constraints.txt"]
    return subprocess.Popen([*command, *arguments], cwd=ROOT)


def compile_bytecode(directory: Path, names: list[str]) -> None:
    """Compile the packages `names` in `directory` on every core, except their test suites."""
    command = [PYTHON, "-W", "ignore", "-m", "compileall", "-qq", "-j", "0"]
    # The status is ignored, since some packages ship templates that are not valid Python.
    subprocess.call([*command, "-x", r"[/\\]tests[/\\]", *names], cwd=directory)


def main() -> int:
    """Run the installation and return pip's exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true", help="editable, with development tools")
    is_dev = parser.parse_args().dev
    if sys.version_info < (3, 15):  # noqa: UP036
        parser.error(f"bee-gym requires Python 3.15 or later, got {sys.version.split()[0]}")

    venv.create(VENV, with_pip=True, symlinks=sys.platform != "win32")
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(VENV)}))
    project = ["--group", "dev", "-e", ".[jax,play,dask,docs]"] if is_dev else ["."]
    project_with_sb3 = [*project[:-1], ".[sb3,jax,play,dask,docs]" if is_dev else ".[sb3]"]

    # torch is installed alone so that an unreachable wheel page is requested once, not once per
    # package. In that case pip falls back to the default index's build, which includes CUDA.
    # The two commands install disjoint packages, so they can run concurrently.
    processes = [
        start_pip("--no-deps", "--find-links", TORCH_CPU_WHEELS, "torch"),
        start_pip("--no-warn-conflicts", *project),
    ]
    statuses = [process.wait() for process in processes]
    if status := next(filter(None, statuses), 0):
        return status
    # Only complete packages are compiled while pip adds the others.
    complete_packages = [path.parent.name for path in site_packages.glob("*/__init__.py")]
    process = start_pip(*project_with_sb3)
    compile_bytecode(site_packages, complete_packages)
    if status := process.wait():
        return status
    compile_bytecode(site_packages, ["."])
    if is_dev:  # Worker processes write no bytecode, so each would compile these again.
        compile_bytecode(ROOT, ["bee_gym", "agents"])
    return 0


if __name__ == "__main__":
    sys.exit(main())
