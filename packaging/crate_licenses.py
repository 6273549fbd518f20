"""Prints the licences of the crates in the binary, for the given targets or this machine's."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LICENSE_FILE = re.compile(r"(?i)((un)?licen[cs]e|copying|copyright|notice)(?!.*\.rs$)")
RULE = "=" * 80


def cargo(*args: str) -> str:
    return subprocess.check_output(["cargo", *args, "--locked"], cwd=ROOT, encoding="utf-8")


def linked_crates(targets: list[str]) -> set[tuple[str, ...]]:
    """Names and versions. Unlike `cargo metadata`, `cargo tree` knows which features are on."""
    tree = cargo(
        "tree",
        "--package=withy",
        "--edges=normal,no-proc-macro",
        "--prefix=none",
        *(f"--target={target}" for target in targets),
    )
    return {tuple(line.split()[:2]) for line in tree.splitlines()}


def license_texts(crate: Path) -> set[str]:
    """One level down is where a crate keeps the C library that it bundles."""
    return {
        file.read_text(encoding="utf-8-sig", errors="replace").strip()
        for file in [*crate.glob("*"), *crate.glob("*/*")]
        if LICENSE_FILE.match(file.name) and file.is_file()
    }


def main() -> None:
    targets = sys.argv[1:] or ["host-tuple"]
    linked = linked_crates(targets)
    platforms = (f"--filter-platform={target}" for target in targets)
    packages = json.loads(cargo("metadata", "--format-version=1", *platforms))["packages"]

    lines = ["Withy contains Rust's standard library (MIT OR Apache-2.0), and these crates:", ""]
    users = defaultdict(list)
    for package in packages:
        name, version = package["name"], package["version"]
        if package["source"] and (name, f"v{version}") in linked:
            lines.append(f"{name} {version} ({package['license']}) {package['repository'] or ''}")
            for text in sorted(license_texts(Path(package["manifest_path"]).parent)):
                users[text].append(name)
    for text, names in users.items():
        lines += ["", RULE, *names, RULE, "", text]
    sys.stdout.buffer.write("\n".join([*lines, ""]).encode())


if __name__ == "__main__":
    main()
