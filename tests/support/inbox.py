"""A server on loopback that takes Apprise's `json://` notifications."""

import http.server
import json
import threading


class Inbox:
    def __init__(self):
        self.messages, self.status = [], 200
        inbox = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if inbox.status == 200:
                    inbox.messages.append(message)
                self.send_response(inbox.status)
                self.end_headers()
                self.wfile.write(b'{"requestId": "1"}')  # Opsgenie and Jira answer so

            def log_message(self, *arguments):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self._server.server_port}/hook-sesame"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def take(self):
        """The messages that have come since the last call."""
        taken, self.messages = self.messages, []
        return taken
