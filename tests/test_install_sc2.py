"""install_sc2.sh, against small archives on loopback and a fake pip that logs its arguments."""

import io
import os
import platform
import shutil
import subprocess
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import metadata

import pytest

from graphmarl.envs.smac.starcraft_installation import find_game_directory
from graphmarl.errors import ConfigError
from tests.helpers import CHECKOUT

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64")
    or not all(map(shutil.which, ["curl", "git", "unzip"])),
    reason="the installer needs Linux on x86-64, curl, git and unzip",
)


def build_archive(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        for name in names:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            file.writestr(entry, name * 200)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.server.requests.append((self.path, start))
        body = self.server.files[self.path]
        self.send_response(206 if start else 200)
        self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        self.wfile.write(body[start : self.server.max_bytes])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.max_bytes = [], None
        server.files = {
            "/game": build_archive("StarCraftII/Versions/Base75689/SC2_x64", "StarCraftII/Maps/Melee/Flat.SC2Map"),
            "/maps": build_archive("SMAC_Maps/3m.SC2Map", "SMAC_Maps/MMM2.SC2Map"),
            "/map": b"SMACv2's map",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def install(server, tmp_path):
    checkout = tmp_path / "a checkout"
    shutil.copytree(CHECKOUT / "scripts", checkout / "scripts")
    for name in ("install_sc2.sh", "requirements.txt", "requirements-sc2.txt"):
        shutil.copy(CHECKOUT / name, checkout)
    (checkout / ".venv" / "bin").mkdir(parents=True)
    for name in ("python", "pip"):
        (checkout / ".venv" / "bin" / name).write_text('#!/bin/sh\necho "$*" >> "$HOME/pip.log"\n')
        (checkout / ".venv" / "bin" / name).chmod(0o755)
    address = f"http://127.0.0.1:{server.server_port}"
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    environment |= {
        "SC2_URL": f"{address}/game",
        "SMAC_MAPS_URL": f"{address}/maps",
        "SMACV2_MAP_URL": f"{address}/map",
    }

    def run_installer(*arguments, answer=""):
        command = [checkout / "install_sc2.sh", *arguments]
        return subprocess.run(command, input=answer, env=environment, capture_output=True, text=True, check=False)

    return run_installer


def list_installed_files(home):
    return sorted(file.name for file in (home / "StarCraftII").rglob("*") if file.is_file())


EXPECTED_FILES = ["32x32_flat.SC2Map", "3m.SC2Map", "Flat.SC2Map", "MMM2.SC2Map", "SC2_x64"]


@pytest.mark.parametrize("answer", ["no\n", "\n", ""])
def test_nothing_is_installed_without_licence_consent(install, server, tmp_path, answer):
    result = install(answer=answer)
    assert (result.returncode, "LICENSE.html" in result.stdout, server.requests, list_installed_files(tmp_path)) == (
        1,
        True,
        [],
        [],
    )


def test_second_run_installs_nothing(install, server, tmp_path):
    assert (install(answer="Yes\n").returncode, install().returncode) == (0, 0)
    assert (list_installed_files(tmp_path), server.requests) == (
        EXPECTED_FILES,
        [("/game", 0), ("/maps", 0), ("/map", 0)],
    )
    assert os.access(tmp_path / "StarCraftII" / "Versions" / "Base75689" / "SC2_x64", os.X_OK)
    assert (tmp_path / "StarCraftII" / "Maps" / "SMAC_Maps" / "3m.SC2Map").is_file()
    assert (tmp_path / "pip.log").read_text().count("requirements-sc2.txt --no-deps") == 1


def test_interrupted_download_is_resumed(install, server, tmp_path):
    server.max_bytes = 5000
    assert "Run this again" in install("--accept-licence").stderr
    server.max_bytes = None
    assert install("--accept-licence").returncode == 0
    assert (list_installed_files(tmp_path), server.requests) == (
        EXPECTED_FILES,
        [("/game", 0), ("/game", 5000), ("/maps", 0), ("/map", 0)],
    )


def test_corrupt_archive_is_downloaded_again(install, server, tmp_path):
    valid_archive = server.files["/game"]
    server.files["/game"] = valid_archive[:500] + b"?" + valid_archive[501:]
    assert "corrupt" in install("--accept-licence").stderr
    server.files["/game"] = valid_archive
    assert (install("--accept-licence").returncode, list_installed_files(tmp_path)) == (0, EXPECTED_FILES)


def set_game_archive(server, build):
    """Serve a game whose .build.info and data file name `build`."""
    buffer = io.BytesIO(build_archive(f"StarCraftII/Versions/Base{build}/SC2_x64"))
    with zipfile.ZipFile(buffer, "a") as file:
        for name in (".build.info", "SC2Data/data.000"):
            file.writestr(f"StarCraftII/{name}", str(build))
    server.files["/game"] = buffer.getvalue()


@pytest.mark.parametrize("versions", [("4.10", "4.6.2"), ("4.6.2", "4.10")])
def test_each_version_runs_with_its_own_data(install, server, tmp_path, monkeypatch, versions):
    builds = {"4.10": 75689, "4.6.2": 69232}
    for version in (*versions, *versions):
        set_game_archive(server, builds[version])
        assert install("--version", version, "--accept-licence").returncode == 0
    assert server.requests.count(("/game", 0)) == 2

    monkeypatch.setenv("SC2PATH", str(tmp_path / "StarCraftII"))
    monkeypatch.setattr(metadata, "distributions", lambda name: [name])
    for game_version, build in (builds | {None: 75689, "4.10.0": 75689}).items():
        directory = find_game_directory(game_version, "smac", "sc2sim")
        assert [path.name for path in (directory / "Versions").iterdir()] == [f"Base{build}"]
        assert {(directory / name).read_text() for name in (".build.info", "SC2Data/data.000")} == {str(build)}


def test_directory_with_mixed_versions_is_rejected(install, tmp_path, monkeypatch):
    install("--accept-licence")
    (tmp_path / "StarCraftII" / "Versions" / "Base69232").mkdir()
    assert "holds both" in install().stderr
    monkeypatch.setenv("SC2PATH", str(tmp_path / "StarCraftII"))
    monkeypatch.setattr(metadata, "distributions", lambda name: [name])
    with pytest.raises(ConfigError, match="holds both"):
        find_game_directory(None, "smac", "sc2sim")


def test_unknown_version_is_rejected(install):
    assert "Choose 4.10 or 4.6.2" in install("--version=5").stderr
