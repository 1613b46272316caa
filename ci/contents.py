"""Checks what an sdist and the wheel built from it hold."""

import re
import sys
import tarfile
import zipfile
from email import message_from_bytes

sdist_path, wheel_path = sys.argv[1:]
with tarfile.open(sdist_path) as sdist:
    sources = {member.name.partition("/")[2] for member in sdist if member.isfile()}
with zipfile.ZipFile(wheel_path) as wheel:
    shipped = {
        re.sub(r"\.cpython-.*\.so$", ".so", re.sub(r"^.*\.dist-info/", "info/", entry.filename))
        for entry in wheel.infolist()
        if not entry.is_dir()
    }
    [metadata] = (name for name in wheel.namelist() if name.endswith("/METADATA"))
    licence = message_from_bytes(wheel.read(metadata))["License-Expression"]

package = {name for name in sources if name.startswith("fastreg/")}
compiled = {name.removesuffix(".pyx") for name in package if name.endswith(".pyx")}
expected = {
    *(name for name in package if name.endswith((".py", ".pyi"))),
    *(name + suffix for name in compiled for suffix in (".so", ".pyi")),
    "fastreg/kernels/_cython_support.so",
    "fastreg/py.typed",
    *(f"info/{name}" for name in ("METADATA", "RECORD", "WHEEL", "entry_points.txt")),
    "info/licenses/LICENSE",
}
faults = {
    "The sdist lacks": {"LICENSE", "PKG-INFO", "README.md", "docs/install.md"} - sources,
    "The sdist should not hold": {
        name for name in sources if name.startswith(".") or name.endswith((".so", ".pyc", ".whl"))
    },
    "The wheel lacks": expected - shipped,
    "The wheel should not hold": shipped - expected,
    "The wheel's licence is not": {"BSD-3-Clause"} - {licence},
}
if report := [f"{fault} {', '.join(sorted(names))}" for fault, names in faults.items() if names]:
    sys.exit("\n".join(report))
print(f"{sdist_path}: {len(sources)} files\n{wheel_path}: {len(shipped)} files")
