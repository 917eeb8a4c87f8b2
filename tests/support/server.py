"""A real `headrace serve`, on a free loopback port."""

import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time

# The `serve` extra has none of these.
_WITHOUT = ("apache_beam", "tensorflow_transform", "tfx_bsl", "airflow", "pandas")
_PROGRAM = f"""
import sys
class Without:
    def find_spec(name, *where):
        if name in {_WITHOUT}:
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Without)
from pipeline_runtime.cli.app import main
main()
"""


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Server:
    def __init__(self, *arguments, token=None):
        self._log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, "serve", *map(str, arguments), "--port=0"],
            stderr=self._log,
            env={**os.environ, "HEADRACE_TOKEN": token or ""},
        )

    def __enter__(self):
        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"http://127\.0\.0\.1:(\d+)(/\S+):predict", self.log)

        try:
            found = wait_for(address)
        except BaseException:
            self.__exit__()
            raise
        self.port, self.route = int(found[1]), found[2]
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        with open(self._log.name) as file:
            return file.read()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def ask(self, path, body=None, headers=None, connection=None):
        """The status, and the answer as JSON if it is that."""
        own = connection or self.connect()
        body = json.dumps(body) if isinstance(body, dict | list) else body
        method, headers = "GET" if body is None else "POST", headers or self.headers
        own.request(method, path, body, headers)
        response = own.getresponse()
        text = response.read().decode()
        if not connection:
            own.close()
        is_json = response.getheader("content-type") == "application/json"
        return response.status, json.loads(text) if is_json else text

    def post(self, body, **options):
        return self.ask(f"{self.route}:predict", body, **options)

    def predict(self, rows, **options):
        status, answer = self.post({"instances": rows}, **options)
        assert status == 200, answer
        return answer

    @property
    def version(self):
        return int(self.ask(self.route)[1]["model_version_status"][0]["version"])

    def metric(self, name):
        found = re.search(rf"^{re.escape(name)} (\S+)$", self.ask("/metrics")[1], re.MULTILINE)
        return float(found[1]) if found else 0.0
