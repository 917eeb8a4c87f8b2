"""`headrace serve`: answers HTTP requests with the live model."""

import ipaddress
import os
import socket
import sys
from typing import Annotated

import typer

from pipeline_runtime.cli.options import StoreOption
from pipeline_runtime.cpus import thread_limits
from pipeline_runtime.errors import SpecError
from pipeline_runtime.store import files

_TOKEN = "HEADRACE_TOKEN"


def _bind(host: str, port: int, *, is_guarded: bool) -> socket.socket:
    """Before TensorFlow is loaded, so that a mistake is told at once."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda each: each[0])  # IPv4 first
        if not is_guarded and not ipaddress.ip_address(address[0]).is_loopback:
            raise SpecError(
                f"On {host}, other machines can call the model. Set {_TOKEN} to a secret that "
                "they must send, or give --no-auth if something else guards the port."
            )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise SpecError(
            f"Can't listen on {host}, port {port}: {error.strerror}. Give another --host or --port."
        ) from None
    return listener


def serve(
    target: Annotated[
        str,
        typer.Argument(
            metavar="SPEC|FOLDER",
            help="A spec or serving folder to follow, or one export's folder.",
        ),
    ],
    store: StoreOption = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8501,
    log_requests: Annotated[
        float,
        typer.Option(
            metavar="SHARE", min=0, max=1, help="Keep this share of requests in the store."
        ),
    ] = 0,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help=f"Allow a host other than loopback without {_TOKEN}.")
    ] = False,
    max_body: Annotated[
        float, typer.Option(metavar="MIB", min=0.001, max=1024, help="The largest request.")
    ] = 8,
    max_queue: Annotated[
        int, typer.Option(metavar="N", min=1, help="Requests that may wait. More get 503.")
    ] = 512,
    keep_alive: Annotated[
        int,
        typer.Option(
            metavar="SECONDS", min=1, help="For idle connections. Keep it over a load balancer's."
        ),
    ] = 620,
) -> None:
    """Serve the live model over HTTP, following publishes and rollbacks."""
    from pipeline_runtime.registry import locating, serving_folder
    from pipeline_runtime.spec import load_spec
    from pipeline_runtime.store.store import Store

    spec = load_spec(target) if locating.is_spec(target) else None
    home: Store | None
    if spec:
        home = spec.open_store(store)
        folder, is_fixed = serving_folder.folder(home), False
    elif store:
        raise SpecError(f"--store needs a spec, and {target} is a folder.")
    else:
        export, folder = locating.require_export(target), files.resolve(target, os.getcwd())
        parent, _, last = export.rpartition("/")
        is_fixed = not (parent == folder and last.isdecimal())
        folder, home = export if is_fixed else folder, locating.store_of_serving(parent)
    if log_requests and home is None:
        raise SpecError("--log-requests needs a store. Serve a spec, or a store's serving folder.")
    token = os.environ.get(_TOKEN, "").strip()
    listener = _bind(host, port, is_guarded=bool(token) or no_auth)
    # As when the model was verified: oneDNN would make a score depend on the rest of its batch.
    os.environ.update(CUDA_VISIBLE_DEVICES="-1", TF_ENABLE_ONEDNN_OPTS="0", **thread_limits())
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        from training.server import limits, main
    except ModuleNotFoundError as error:
        raise SpecError(
            f"{sys.executable} has no {error.name}. Install Headrace's `serve` extra."
        ) from None
    main.serve(
        listener,
        folder,
        is_fixed=is_fixed,
        name=spec.name if spec else None,
        keys=spec.keys if spec else None,
        token=token,
        allowed=limits.Limits(int(max_body * 2**20), max_queue, keep_alive),
        log_store=home if log_requests else None,
        log_share=log_requests,
    )
