"""Build a Lambda layer, with its bytecode.

Shared has the package and its locked dependencies. McpSdk adds what only the MCP function needs.

Run it with the Python version that Lambda runs, since it compiles the bytecode.
Usage: build_layer.py LAYER UV ARTIFACTS_DIR
"""

import compileall
import py_compile
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

# Extension modules carry their platform in their file names, so one layer holds both and
# cannot disagree with the stack's Architecture parameter.
LAMBDA_PLATFORMS = ("aarch64-manylinux_2_34", "x86_64-manylinux_2_34")
# botocore describes over 400 services; these are the ones that handlers call.
AWS_SERVICES = {"dynamodb", "lambda", "sns", "ssm"}
NOT_ON_LAMBDA = shutil.ignore_patterns("__pycache__", ".*", "cli", "hold", "hosts")


def install_dependencies(uv: str, layer: Path, *selection: str) -> None:
    locked = subprocess.check_output([uv, "export", "--frozen", *selection])
    install = [uv, "pip", "install", "--quiet", "--python", sys.executable, "-r", "-"]
    install += ["--no-deps", "--require-hashes", "--only-binary", ":all:"]
    platforms = [["--python-platform", platform] for platform in LAMBDA_PLATFORMS]
    if sys.platform != "linux":
        platforms.append([])  # The tests run the layer on this machine too.
    for platform in platforms:
        with tempfile.TemporaryDirectory() as target:
            subprocess.run([*install, *platform, "--target", target], input=locked, check=True)
            prune(Path(target))
            if platform:
                name_platform(Path(target), machine=platform[1].partition("-")[0])
            shutil.copytree(target, layer, copy_function=copy_once, dirs_exist_ok=True)


def prune(target: Path) -> None:
    shutil.rmtree(target / "bin", ignore_errors=True)
    for service in target.glob("boto*/data/*/"):
        if service.name not in AWS_SERVICES:
            shutil.rmtree(service)
    # These list the scripts just removed, whose first line differs from machine to machine.
    for record in target.glob("*.dist-info/RECORD"):
        record.unlink()


def name_platform(target: Path, machine: str) -> None:
    """A module for Python's stable ABI has one name everywhere, but loads under this one too."""
    suffix = f".{sys.implementation.cache_tag}-{machine}-linux-gnu.so"
    for module in list(target.rglob("*.abi3.so")):
        module.rename(module.with_name(module.name.replace(".abi3.so", suffix)))


def copy_once(source: str, destination: str) -> None:
    if not Path(destination).exists():
        shutil.copyfile(source, destination)
    elif source.endswith(".so") and Path(source).read_bytes() != Path(destination).read_bytes():
        sys.exit(f"{destination} has one name on two platforms, so they cannot share a layer")


def shared(uv: str, layer: Path) -> None:
    # Apprise needs click only for its own command.
    install_dependencies(uv, layer, "--only-group=lambda", "--no-emit-package=click")
    shutil.copytree("shared/watchbill", layer / "watchbill", ignore=NOT_ON_LAMBDA)


def mcp_sdk(uv: str, layer: Path) -> None:
    install_dependencies(uv, layer, "--only-group=lambda-mcp")
    # An MCP server tells its clients its version.
    version = tomllib.loads(Path("pyproject.toml").read_text())["project"]["version"]
    (about := layer / f"watchbill-{version}.dist-info").mkdir()
    (about / "METADATA").write_text(f"Name: watchbill\nVersion: {version}\n")


def main(name: str, uv: str, artifacts: str) -> None:
    layer = Path(artifacts, "python")
    {"Shared": shared, "McpSdk": mcp_sdk}[name](uv, layer)
    # Lambda's file system is read-only, so without this every cold start compiles every import.
    # The bytecode is unchecked, because SAM's zip does not keep the sources' modification times.
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    if not compileall.compile_dir(
        layer, ddir="/opt/python", quiet=1, workers=0, invalidation_mode=unchecked
    ):
        sys.exit("The layer does not compile")


if __name__ == "__main__":
    main(*sys.argv[1:])
