"""Packs the files that Bazel has built into a wheel for this interpreter; see wheel.bzl."""

import argparse
import base64
import csv
import hashlib
import io
import sys
import sysconfig
import tomllib
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any


def installed_name(source: str) -> str | None:
    """Where a file of the checkout goes, if it belongs in the package."""
    if source.startswith("xla/"):
        return f"numfuse/include/{source}"
    is_packaged = source.startswith("python/") and not source.endswith("/BUILD")
    return source.removeprefix("python/") if is_packaged else None


def _fields(pairs: Iterable[tuple[str, str]]) -> str:
    return "".join(f"{name}: {value}\n" for name, value in pairs)


def metadata(project: Mapping[str, Any], version: str, licenses: Iterable[Path]) -> str:
    pairs = [
        ("Metadata-Version", "2.4"),
        ("Name", project["name"]),
        ("Version", version),
        ("Summary", project["description"]),
        ("Requires-Python", project["requires-python"]),
        ("Description-Content-Type", "text/markdown"),
        *(("Classifier", classifier) for classifier in project["classifiers"]),
        *(("License-File", path.name) for path in licenses),
        *(("Requires-Dist", requirement) for requirement in project["dependencies"]),
    ]
    for extra, requirements in project["optional-dependencies"].items():
        pairs.append(("Provides-Extra", extra))
        pairs += (("Requires-Dist", f'{each}; extra == "{extra}"') for each in requirements)
    return _fields(pairs)


def _record(contents: Mapping[str, bytes], own_name: str) -> bytes:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    for name, data in contents.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
        rows.writerow((name, f"sha256={digest.decode()}", len(data)))
    rows.writerow((own_name, "", ""))
    return text.getvalue().encode()


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--project", type=Path, required=True)
    parser.add_argument("--readme", type=Path, required=True)
    parser.add_argument("--variant", nargs="+", default=[])
    parser.add_argument("--licenses", nargs="+", type=Path, default=[])
    parser.add_argument("--files", nargs="+", required=True, metavar="NAME=PATH")
    args = parser.parse_args(arguments)

    project = tomllib.loads(args.project.read_text())["project"]
    version = project["version"] + (f"+{'.'.join(args.variant)}" if args.variant else "")
    python = f"cp{sysconfig.get_config_var('py_version_nodot')}"
    tag = f"{python}-{python}{sys.abiflags}-{sysconfig.get_platform().replace('-', '_')}"
    stem = f"{project['name']}-{version}"
    wheel = {"Wheel-Version": "1.0", "Generator": "bazel", "Root-Is-Purelib": "false", "Tag": tag}
    scripts = "".join(f"{name} = {target}\n" for name, target in project["scripts"].items())
    description = args.readme.read_bytes()
    about = {
        "METADATA": f"{metadata(project, version, args.licenses)}\n".encode() + description,
        "WHEEL": _fields(wheel.items()).encode(),
        "entry_points.txt": f"[console_scripts]\n{scripts}".encode(),
        **{f"licenses/{path.name}": path.read_bytes() for path in args.licenses},
    }
    contents = {
        name: Path(path).read_bytes()
        for source, path in sorted(pair.split("=", 1) for pair in args.files)
        if (name := installed_name(source))
    }
    contents |= {f"{stem}.dist-info/{name}": data for name, data in about.items()}
    record = f"{stem}.dist-info/RECORD"
    contents[record] = _record(contents, record)
    with zipfile.ZipFile(args.folder / f"{stem}-{tag}.whl", "w") as archive:
        for name, data in contents.items():
            entry = zipfile.ZipInfo(name)  # With no date, so that equal inputs give equal wheels.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main(sys.argv[1:])
