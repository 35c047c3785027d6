"""An HTTP proxy for the lab's own hosts. It logs each request line to standard error."""

import http.client
import http.server
import shutil
import urllib.parse


class Proxy(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        if not url.hostname.endswith(".lab.test"):
            self.send_error(403)
            return
        origin = http.client.HTTPConnection(url.netloc)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        origin.request(self.command, url._replace(scheme="", netloc="").geturl(), body or None, dict(self.headers))
        reply = origin.getresponse()
        self.send_response(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        shutil.copyfileobj(reply, self.wfile)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET


http.server.ThreadingHTTPServer(("", 3128), Proxy).serve_forever()
