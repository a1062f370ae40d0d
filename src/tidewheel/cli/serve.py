"""The command serve."""

import os

from tidewheel._core.settings import read_seconds
from tidewheel.cli.arguments import Invocation
from tidewheel.cli.commands import PATIENCE, PORT
from tidewheel.errors import UsageError, import_extra


def do_serve(invocation: Invocation) -> int:
    options, output = invocation.options, invocation.output
    port = invocation.whole_number("port")
    if port is not None and port > 65535:
        raise UsageError(f"--port needs a number up to 65535, not {port}.")
    try:
        patience = read_seconds(options.timeout or PATIENCE)
    except ValueError as error:
        raise UsageError(f"--timeout {options.timeout}: {error}.") from None
    for module in ("starlette", "uvicorn", "jinja2", "fast_sugiyama"):
        import_extra(module, "web")
    from tidewheel.web.server import Server

    server = Server(options.host or "127.0.0.1", PORT if port is None else port)
    if options.schedule:
        from tidewheel.cli.schedule import scheduler_for

        server.scheduler = scheduler_for(invocation)
        server.scheduler.start()
    lines = [f"Serving {invocation.settings.root} at {server.url}", *server.advice()]
    output.hand_over("\n".join(lines), {"url": server.url})
    server.serve(os.getcwd(), options.module, patience)
    return 0
