"""For gunicorn. GET /MIB holds that much for half a second."""

import os
import time
from wsgiref.types import StartResponse, WSGIEnvironment

live = b"x" * (int(os.environ["LIVE_MIB"]) << 20)


def app(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    held = b"x" * (int(environ["PATH_INFO"][1:]) << 20)
    time.sleep(0.5 if held else 0)
    start_response("204 No Content", [])
    return []
