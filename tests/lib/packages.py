"""A package named `small` for pip, npm and cargo, laid out as their registries serve it."""

import hashlib
import io
import json
import tarfile
import zipfile


def tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def publish(folder, base):
    """`base` is the folder's URL."""
    def put(path, content):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())

    put("text", "arrived\n")
    put("simple/small/index.html", '<a href="small-1-py3-none-any.whl">small-1-py3-none-any.whl</a>')
    with zipfile.ZipFile(folder / "simple/small/small-1-py3-none-any.whl", "w") as wheel:
        for name, text in {"small.py": "# arrived", "small-1.dist-info/RECORD": "",
                           "small-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: small\nVersion: 1\n",
                           "small-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"}.items():
            wheel.writestr(name, text)
    package = {"name": "small", "version": "1.0.0"}
    put("npm/small.tgz", tarball({"package/package.json": json.dumps(package), "package/index.js": "// arrived",
                                  "package/.vscode/tasks.json": "{}"}))
    put("npm/small", json.dumps({"name": "small", "dist-tags": {"latest": "1.0.0"},
                                 "versions": {"1.0.0": {**package, "dist": {"tarball": f"{base}/npm/small.tgz"}}}}))
    crate = tarball({"small-1.0.0/Cargo.toml": '[package]\nname="small"\nversion="1.0.0"',
                     "small-1.0.0/src/lib.rs": "// arrived"})
    put("cargo/small/1.0.0/download", crate)
    put("cargo/config.json", json.dumps({"dl": f"{base}/cargo"}))
    put("cargo/sm/al/small", json.dumps({"name": "small", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False,
                                         "cksum": hashlib.sha256(crate).hexdigest()}))
