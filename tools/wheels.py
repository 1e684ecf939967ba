"""Splits a wheel that has the GPU plug-in into the core wheel and the plug-in's, and makes each self-contained.

python tools/wheels.py WHOLE.whl FOLDER
"""

import email
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

PLUGIN = "libtilery_gpu.so"
CORE_LIMIT = 10_000_000
# The Debian packages whose code each wheel carries.
CARRIED = {"tilery": ["libsleef3", "libgomp1"], "tilery_gpu": ["llvm-22-dev", "libzstd1", "libgomp1"]}


def run(*arguments):
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def split_off_plugin(core, plugin):
    """Its folder is named for the version, so that no other core will find it."""
    [core_info] = core.glob("*.dist-info")
    metadata = email.message_from_bytes((core_info / "METADATA").read_bytes())
    version = metadata["Version"]
    if not any(needed.startswith(f"tilery-gpu=={version};") for needed in metadata.get_all("Requires-Dist")):
        sys.exit(f"the extra `gpu` in pyproject.toml must ask for tilery-gpu=={version}")
    folder, info = plugin / "tilery_gpu" / version, plugin / f"tilery_gpu-{version}.dist-info"
    folder.mkdir(parents=True)
    info.mkdir()
    shutil.move(core / "tilery" / PLUGIN, folder)
    shutil.copy(core_info / "WHEEL", info)
    (info / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: tilery-gpu\nVersion: {version}\n"
        "Summary: Tilery's GPU compiler and simulator\n"
        f"Requires-Python: {metadata['Requires-Python']}\nRequires-Dist: tilery=={version}\n"
    )


def pack(tree, destination):
    [info] = tree.glob("*.dist-info")
    (info / "licenses").mkdir(exist_ok=True)
    for package in CARRIED[tree.name]:
        shutil.copyfile(f"/usr/share/doc/{package}/copyright", info / "licenses" / f"{package}.txt")
    run("wheel", "pack", tree, "--dest-dir", tree.parent)
    [wheel] = tree.parent.glob(f"{tree.name}-*.whl")
    # The core has loaded libtilery.so before it opens the plug-in.
    outside = ["--exclude", "libtilery.so"] if tree.name == "tilery_gpu" else []
    run("auditwheel", "repair", *outside, "--wheel-dir", destination, wheel)


def main(whole, destination):
    with tempfile.TemporaryDirectory() as temporary:
        core, plugin, made = (Path(temporary, name) for name in (*CARRIED, "made"))
        with zipfile.ZipFile(whole) as archive:
            archive.extractall(core)
        split_off_plugin(core, plugin)
        for tree in (core, plugin):
            pack(tree, made)
        [core_wheel] = made.glob("tilery-*.whl")
        if (size := core_wheel.stat().st_size) >= CORE_LIMIT:
            sys.exit(f"the core wheel has {size} bytes, and must stay under {CORE_LIMIT}")
        Path(destination).mkdir(parents=True, exist_ok=True)
        for wheel in sorted(made.iterdir()):
            print(f"{shutil.copy(wheel, destination)}: {wheel.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
