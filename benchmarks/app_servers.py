"""Debian's gunicorn, uWSGI, Tomcat and Puma in a sandbox, each with one page that waits."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tests.support.modules import overlay
from tests.support.programs import require
from tests.support.sandbox import Sandbox

BODY = "done"
APP, TOMCAT_BASE = "/srv/app", "/srv/tomcat"
SERVER_XML = f"{TOMCAT_BASE}/conf/server.xml"
PACKAGES = {
    "gunicorn": ("gunicorn", "python3-django"),
    "uwsgi": ("uwsgi-core", "uwsgi-plugin-python3"),
    "tomcat": ("tomcat10",),
    "puma": ("puma",),
}
WSGI = """import time

def application(environ, start_response):
    time.sleep({wait_ms} / 1000)
    start_response("200 OK", [("Content-Length", "4")])
    return [b"done"]
"""
SERVLET = """import jakarta.servlet.http.*;

public class Page extends HttpServlet {{
    protected void doGet(HttpServletRequest request, HttpServletResponse response)
            throws java.io.IOException {{
        try {{ Thread.sleep({wait_ms}); }} catch (InterruptedException stopped) {{ return; }}
        response.setContentLength(4);
        response.getOutputStream().print("done");
    }}
}}
"""
WEB_XML = """<web-app xmlns="https://jakarta.ee/xml/ns/jakartaee" version="6.0"
         metadata-complete="true">
  <servlet><servlet-name>page</servlet-name><servlet-class>Page</servlet-class></servlet>
  <servlet-mapping><servlet-name>page</servlet-name><url-pattern>/page</url-pattern></servlet-mapping>
</web-app>
"""
CONNECTOR = """<Server port="-1">
  <Service name="Catalina">
    <Connector protocol="AJP/1.3" address="127.0.0.1" port="8009" secretRequired="false"{} />
    <Engine name="Catalina" defaultHost="localhost">
      <Host name="localhost" appBase="webapps" autoDeploy="false" />
    </Engine>
  </Service>
</Server>
"""


def install(box: Sandbox, name: str) -> None:
    overlay(box, name, *PACKAGES[name])


def proxy(box: Sandbox, lines: str, *modules: str) -> None:
    box.enable("proxy", *modules)
    box.write("/etc/apache2/conf-enabled/app.conf", f"{lines}\n")


def wsgi_page(box: Sandbox, wait_ms: int = 0) -> None:
    box.write(f"{APP}/app.py", WSGI.format(wait_ms=wait_ms))


def start(box: Sandbox, argv: Sequence[object], address: int | str, **options: Any) -> None:
    """In the servers' cgroup. It ends with the sandbox."""
    box.run("setsid", "--fork", *argv, limited=True, **{"cwd": APP, **options})
    listing = (
        ("-Htln", f"sport = :{address}") if isinstance(address, int) else ("-Hxl", "src", address)
    )
    box.wait_for(lambda: box.run("ss", *listing).stdout, f"{argv[0]} to listen")


def tomcat_page(box: Sandbox, wait_ms: int, attributes: Mapping[str, object] | None = None) -> None:
    install(box, "tomcat")
    inside = f"{TOMCAT_BASE}/webapps/ROOT/WEB-INF"
    box.write(f"{inside}/web.xml", WEB_XML)
    box.write(f"{inside}/classes/Page.java", SERVLET.format(wait_ms=wait_ms))
    library = "/usr/share/tomcat10/lib/servlet-api.jar"
    box.run(
        require("javac"), "-J-XX:TieredStopAtLevel=1", "-cp", library, f"{inside}/classes/Page.java"
    )
    box.write(SERVER_XML, CONNECTOR.format(""))
    box.run("cp", "/usr/share/tomcat10/etc/catalina.properties", f"{TOMCAT_BASE}/conf")
    set_in_connector(box, attributes or {})


def set_in_connector(box: Sandbox, attributes: Mapping[str, object]) -> None:
    text = box.read(SERVER_XML)
    for name, value in attributes.items():
        text = re.sub(rf' {name}="\w+"', "", text).replace(
            "<Connector", f'<Connector {name}="{value}"'
        )
    box.write(SERVER_XML, text)


def start_tomcat(box: Sandbox) -> None:
    environment = {"CATALINA_BASE": TOMCAT_BASE, "JAVA_OPTS": "-Xmx256m"}
    script = f"exec /usr/share/tomcat10/bin/catalina.sh run >{TOMCAT_BASE}/catalina.out 2>&1"
    start(box, ["sh", "-c", script], 8009, cwd=TOMCAT_BASE, env=environment)
    box.wait_for(lambda: "Server startup" in box.read(f"{TOMCAT_BASE}/catalina.out"), "Tomcat")
