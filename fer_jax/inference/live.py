"""A live view in the browser, which needs no GUI library. Only this machine can reach it, at an unguessable path."""

import contextlib
import http.server
import io
import secrets
import threading

from PIL import Image

_PAGE = b"""<!doctype html><title>fer-jax</title>
<body style="margin:0;background:#111"><img src="stream" style="width:100vw;height:100vh;object-fit:contain">"""


class LiveView:
    def __init__(self) -> None:
        self._changed, self._closed = threading.Condition(), False
        self._image: Image.Image | None = None
        view, secret = self, secrets.token_urlsafe(16)

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if self.path not in (f"/{secret}/", f"/{secret}/stream"):
                    return self.send_error(404)
                page = self.path.endswith("/")
                self.send_response(200)
                self.send_header("Content-Type", "text/html" if page else "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                with contextlib.suppress(ConnectionError):
                    self.wfile.write(_PAGE) if page else view._stream(self.wfile)

            def log_message(self, *_: object) -> None:
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self._server.server_port}/{secret}/"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def _stream(self, socket: io.BufferedIOBase) -> None:
        """Always the newest picture, so that a slow browser holds nothing up."""
        sent = None
        while True:
            with self._changed:
                while self._image is sent and not self._closed:
                    self._changed.wait()
                sent = self._image
            if self._closed or sent is None:
                return
            sent.save(buffer := io.BytesIO(), "JPEG", quality=85)
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {buffer.tell()}\r\n\r\n"
            socket.write(head.encode() + buffer.getvalue() + b"\r\n")

    def show(self, image: Image.Image) -> None:
        with self._changed:
            self._image = image
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._server.shutdown()
        self._server.server_close()
