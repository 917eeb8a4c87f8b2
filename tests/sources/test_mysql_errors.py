"""MySQL's errors, through SQLAlchemy's dialect and PyMySQL, from a scripted server on loopback."""

import socketserver
import struct
import threading

import pytest
from pymysql.constants import CLIENT, COMMAND, FIELD_TYPE

from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.read_options import ReadOptions
from tests.support.pipelines import write_spec

QUERY = "SELECT prise FROM clicks"
OK = b"\0\0\0\2\0\0\0"
END_OF_LIST = b"\xfe\0\0\2\0"
GREETING = b"".join(
    [
        b"\x0a8.0.36\0",  # the protocol and the version
        b"\1\0\0\0" + b"12345678\0",  # the connection's id, and a salt for passwords
        struct.pack("<HBHHB10x", CLIENT.PROTOCOL_41, 45, 2, 0, 0),  # abilities, charset, status
    ]
)
# What SQLAlchemy asks when it connects.
SETTINGS = {
    b"SELECT VERSION()": b"8.0.36",
    b"SELECT DATABASE()": b"logs",
    b"SELECT @@transaction_isolation": b"REPEATABLE-READ",
    b"SELECT @@sql_mode": b"STRICT_TRANS_TABLES",
    b"SELECT @@lower_case_table_names": b"0",
}
TEXT_COLUMN = b"\3def\0\0\0\1v\0\x0c" + struct.pack(
    "<HIBHBxx", 45, 255, FIELD_TYPE.VAR_STRING, 0, 0
)


class Session(socketserver.StreamRequestHandler):
    """Answers QUERY with the server's `error` packet, or hangs up if that is None."""

    def send(self, first, *packets):
        for number, packet in enumerate(packets, first):
            self.wfile.write(len(packet).to_bytes(3, "little") + bytes([number]) + packet)

    def receive(self):
        return self.rfile.read(int.from_bytes(self.rfile.read(4)[:3], "little"))

    def handle(self):
        self.send(0, GREETING)
        self.receive()
        self.send(2, OK)
        while (packet := self.receive()) and packet[0] != COMMAND.COM_QUIT:
            if QUERY.encode() in packet:
                if self.server.error is None:
                    return
                self.send(1, self.server.error)
            elif value := SETTINGS.get(packet[1:]):
                row = bytes([len(value)]) + value
                self.send(1, b"\1", TEXT_COLUMN, END_OF_LIST, row, END_OF_LIST)
            else:
                self.send(1, OK)


@pytest.fixture
def server():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Session) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def error(code, state, text):
    return b"\xff" + struct.pack("<H", code) + f"#{state}{text}".encode()


@pytest.mark.parametrize(
    ("answer", "status", "message"),
    [
        (error(1054, "42S22", "Unknown column 'prise'"), 2, "Unknown column.*Check `source.query`"),
        (error(1205, "HY000", "Lock wait timeout exceeded"), 1, "Lock wait timeout.*Run again"),
        (None, 1, "Lost connection.*Run again"),
    ],
    ids=["mistake", "lock", "lost"],
)
def test_only_a_passing_fault_says_to_run_again(tmp_path, server, answer, status, message):
    server.error = answer
    source = {
        "url": f"mysql+pymysql://me@127.0.0.1:{server.server_address[1]}/logs",
        "query": QUERY,
    }
    spec = load_spec(write_spec(tmp_path, source=source, window=None, split=None))
    with pytest.raises(HeadraceError, match=message) as failed:
        connect(ReadOptions.of(spec)).lacks(None)
    assert failed.value.exit_status == status
