"""The services of docker-compose.yml as plain processes, since no Docker engine is assumed.

Commands, environment, user, files and health checks are read from the real files. Each service's
name becomes the loopback address, each port a free one, and each mounted path a temporary one.
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile

import pytest
import yaml

ROOT = Path(__file__).parents[2]
_PORTS = r"\b(8000|5432|484\d)\b"


def instructions():
    """The Dockerfile's instructions, as words and their arguments."""
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    return [tuple(each.split(" ", 1)) for each in lines if each and not each.startswith("#")]


def compose_config(**variables):
    """Runs `docker compose config`, without a user's own .env."""
    plugin = shutil.which("docker") and ["docker", "compose"]
    if plugin and subprocess.run([*plugin, "version"], capture_output=True).returncode == 0:
        compose = plugin
    else:
        compose = [shutil.which("docker-compose") or pytest.skip("Docker Compose is not installed")]
    own = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    with NamedTemporaryFile() as empty:
        return subprocess.run(
            [*compose, "--env-file", empty.name, "--file", ROOT / "docker-compose.yml", "config"],
            env=own | {"LC_ALL": "C.UTF-8"} | variables,
            capture_output=True,
            encoding="utf-8",
        )


def _words(command):
    return shlex.split(command) if isinstance(command, str) else command


class Containers(ExitStack):
    def __init__(self, folder, **variables):
        super().__init__()
        rendered = compose_config(**variables)
        assert rendered.returncode == 0, rendered.stderr
        self.services = yaml.safe_load(rendered.stdout)["services"]
        self._written = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
        self._image = dict(instructions())
        self._folder, self._ports, self.processes = folder, {}, {}

    def here(self, text):
        """With this machine's addresses."""
        hosts = "|".join(self.services)
        text = re.sub(rf"(?<=[/@])({hosts})(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
        return re.sub(_PORTS, lambda port: self._port(port[0]), text)

    def _port(self, port):
        while port not in self._ports:
            with socket.create_server(("127.0.0.1", 0)) as free:
                if (number := str(free.getsockname()[1])) not in self._ports.values():
                    self._ports[port] = number
        return self._ports[port]

    def environment(self, name):
        """As the container gets it: `config` doubles each dollar sign."""
        given = self.services[name].get("environment", {})
        own = {key: self.here(value.replace("$$", "$")) for key, value in given.items()}
        image = dict(each.split("=", 1) for word, each in instructions() if word == "ENV")
        path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
        return image | {"PATH": path, "LANG": "C.UTF-8", "OMP_NUM_THREADS": "1"} | own

    def _own_folder(self, name, user):
        folder = self._folder / name / self._image["WORKDIR"].strip("/")
        folder.mkdir(parents=True, exist_ok=True)
        if os.geteuid() == 0:
            os.chown(folder, user, user)
        return folder

    def _launch(self, name, command, user, **options):
        """As a user who can write only to its own folder. It can still read root's Python."""
        folder = self._own_folder(name, user)
        if os.geteuid() == 0:
            ids = f"--reuid {user} --regid {user} --clear-groups --no-new-privs"
            reading = "--inh-caps +dac_read_search --ambient-caps +dac_read_search"
            command = ["setpriv", *ids.split(), *reading.split(), *command]
        environment = self.environment(name) | {"HOME": str(folder)} | options.pop("env", {})
        return subprocess.Popen(command, cwd=folder, env=environment, **options)

    def _start(self, name, command, user):
        log = self.enter_context((self._folder / f"{name}.log").open("ab"))
        process = self.processes[name] = self._launch(name, command, user, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.send_signal, 3 if name == "database" else 9)

    def log(self, name):
        return (self._folder / f"{name}.log").read_text()

    @property
    def _user(self):
        return int(self._image["USER"].partition(":")[0])

    def up(self, name):
        """Start a service of the project's own image."""
        service = self.services[name]
        entry = service.get("entrypoint") or json.loads(self._image["ENTRYPOINT"])
        arguments = service.get("command") or json.loads(self._image["CMD"])
        command = [self.here(each) for each in (*_words(entry), *_words(arguments))]
        for volume in self._written[name].get("volumes", ()):
            source, target, *_ = volume.split(":")
            if source.startswith("./"):
                copy = self._folder / name / target.strip("/")
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(self.here((ROOT / source).read_text()))
                command = [str(copy) if each == target else each for each in command]
        self._start(name, command, self._user)

    def up_database(self):
        """What PostgreSQL's image does with its variables: a server that wants that password."""
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        programs = Path(found[-1] or pytest.skip("PostgreSQL is not installed")).parent
        given, nobody = self.environment("database"), 65534
        (self._own_folder("database", nobody) / "secret").write_text(
            given["POSTGRES_PASSWORD"], encoding="utf-8"
        )
        options = f"-D data -U {given['POSTGRES_USER']} --pwfile secret -A scram-sha-256 -E UTF8 -N"
        steps = (
            ([programs / "initdb", *options.split()], ""),
            (
                [programs / "postgres", "--single", "-F", "-D", "data", "postgres"],
                f"CREATE DATABASE {given['POSTGRES_DB']}\n",
            ),
        )
        for command, text in steps:
            step = self._launch("database", command, nobody, stdin=subprocess.PIPE)
            step.communicate(text.encode())
            assert step.returncode == 0
        listening = ["-h", "127.0.0.1", "-p", self.here("5432"), "-k", ""]
        self._start("database", [programs / "postgres", "-F", "-D", "data", *listening], nobody)

    def health(self, name):
        """The exit status of the service's health check."""
        if name == "database":
            command, user = self.services[name]["healthcheck"]["test"][1:], 65534
        else:
            command, user = json.loads(self._image["HEALTHCHECK"].partition("CMD")[2]), self._user
        moved = {"BROTHWATCH_HEALTH_URL": self.here("http://brothwatch:8000/healthz")}
        return self._launch(name, [self.here(each) for each in command], user, env=moved).wait()
