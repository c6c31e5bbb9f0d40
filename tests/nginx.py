"""nginx on loopback, with the configuration that the manual shows and a certificate made here."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.processes import free_port, wait_for
from webapp.serve import is_listening

MANUAL = Path(__file__).parents[1] / "docs" / "deployment.md"
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


class Nginx:
    def __init__(self, folder):
        self.program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
        if not (self.program and shutil.which("openssl")):
            pytest.skip("nginx or openssl is not installed")
        self.folder, self.certificate = folder, folder / "certificate.pem"
        self.port, self.plain_port, self.upstream_port = free_port(), free_port(), free_port()
        self.url = f"https://localhost:{self.port}"

    def configuration(self):
        """Only the name, the ports and the certificate's folder differ from the manual's."""
        (shown,) = re.findall(r"^```nginx\n(.*?)^```", MANUAL.read_text(), re.DOTALL | re.MULTILINE)
        for theirs, ours in {
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "listen 80": f"listen 127.0.0.1:{self.plain_port}",
            "127.0.0.1:8000": f"127.0.0.1:{self.upstream_port}",
            "https://loadtree.example": self.url,
            "loadtree.example": "localhost",
            "/etc/loadtree": str(self.folder),
        }.items():
            assert theirs in shown
            shown = shown.replace(theirs, ours)
        paths = "".join(f"{name}_temp_path {name};" for name in TEMPORARY)
        return f"pid nginx.pid; events {{}} http {{ access_log off; {paths} {shown} }}"

    def __enter__(self):
        make = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost"
        make += " -addext subjectAltName=DNS:localhost -keyout key.pem -out certificate.pem"
        subprocess.run(make.split(), cwd=self.folder, check=True, capture_output=True)
        (self.folder / "nginx.conf").write_text(self.configuration())
        options = ["-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
        alone = "daemon off; master_process off; error_log stderr warn;"
        self.process = subprocess.Popen([self.program, *options, "-g", alone])
        wait_for(lambda: self.process.poll() is not None or is_listening("127.0.0.1", self.port))
        assert self.process.poll() is None, "nginx refused its configuration"
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.wait()
