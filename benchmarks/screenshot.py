"""Remake the README's picture of the demo's report: python benchmarks/screenshot.py (needs Chromium and Pillow)."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


def run_chromium(page: Path, *arguments: str) -> str:
    """Open a local page in headless Chromium and return what it prints."""
    if CHROMIUM is None:
        raise SystemExit("Chromium is not on PATH.")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = ["--headless", *QUIET.split(), "--disable-sync", "--hide-scrollbars", f"--user-data-dir={profile}"]
        command = [CHROMIUM, *flags, *as_root, *arguments, page.resolve().as_uri()]
        return subprocess.run(command, check=True, capture_output=True, text=True, timeout=180).stdout


def main() -> None:
    from PIL import Image

    picture = Path(__file__).resolve().parents[1] / "docs" / "images" / "report.png"
    with tempfile.TemporaryDirectory() as folder:
        out, shot = Path(folder) / "demo", Path(folder) / "shot.png"
        subprocess.run(["acclimate", "demo", "--out", out], check=True)
        run_chromium(out / "report.html", f"--screenshot={shot}", "--window-size=1080,1300")
        Image.open(shot).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(picture, optimize=True)


if __name__ == "__main__":
    main()
