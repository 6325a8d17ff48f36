"""Debian's mod_wsgi, mod_fcgid and Passenger in a sandbox, each with a page that waits."""

import subprocess

from tests.support.debs import unpacked

SITE = "/etc/apache2/sites-available/000-default.conf"
VIRTUAL_HOST = """<VirtualHost *:80>
    ErrorLog ${{APACHE_LOG_DIR}}/error.log
    CustomLog ${{APACHE_LOG_DIR}}/access.log combined
{}</VirtualHost>
"""
DJANGO_SITE = """    WSGIDaemonProcess shop python-path=/srv/shop{}
    WSGIProcessGroup shop
    WSGIScriptAlias / /srv/shop/shop/wsgi.py
    <Directory /srv/shop/shop>
        Require all granted
    </Directory>
"""
DJANGO_URLS = """import time
from django.http import HttpResponse
from django.urls import path

def waits(request):
    time.sleep(0.1)
    return HttpResponse("done")

def computes(request):
    sum(n * n for n in range(400_000))
    return HttpResponse("done")

urlpatterns = [path("waits", waits), path("computes", computes)]
"""
FCGID_SITE = """    DocumentRoot /var/www/html
    <Directory /var/www/html>
        Options +ExecCGI
        AddHandler fcgid-script .php
        FcgidWrapper /usr/bin/php-cgi{} .php
    </Directory>
"""
# Passenger would otherwise call its maker.
PASSENGER_OFFLINE = "".join(
    f"<IfDirective {name}>\n{name} on\n</IfDirective>\n"
    for name in ("PassengerDisableSecurityUpdateCheck", "PassengerDisableAnonymousTelemetry")
)


def overlay(box, name, *packages):
    """Lays the packages over the sandbox's /usr, and gives their root."""
    root = unpacked(name, *packages)
    libraries = root / "usr/lib/python3/dist-packages"
    if libraries.is_dir() and not (libraries / "django/__pycache__").exists():
        # As installing would: else every new process compiles all that it imports.
        subprocess.run(["/usr/bin/python3", "-m", "compileall", "-qq", libraries], check=False)
    box.overlay_usr(root)
    return root


def install(box, module, *packages):
    root = overlay(box, module, *packages)
    box.run("cp", "-a", root / "etc/apache2", "/etc")
    box.enable(module)


def django(box):
    """A project as `startproject` makes it, in the daemon group that Django's manual shows."""
    install(box, "wsgi", "libapache2-mod-wsgi-py3", "python3-django")
    django_project(box)
    django_group(box, "")


def django_project(box):
    box.run("/usr/bin/python3", "-m", "django", "startproject", "shop", cwd="/srv")
    settings = "/srv/shop/shop/settings.py"
    box.write(settings, box.read(settings) + "DEBUG = False\nALLOWED_HOSTS = ['*']\n")
    box.write("/srv/shop/shop/urls.py", DJANGO_URLS)


def django_group(box, options):
    box.write(SITE, VIRTUAL_HOST.format(DJANGO_SITE.format(options and f" {options}")))


def php_cgi(box):
    install(box, "fcgid", "libapache2-mod-fcgid", "php-cgi")
    box.run("install", "-d", "-o", "www-data", "/var/lib/apache2/fcgid/sock")
    box.write("/var/www/html/waits.php", "<?php usleep(100000); echo 'done';")
    box.write(SITE, VIRTUAL_HOST.format(FCGID_SITE.format(box.php_version)))


def rack(box):
    install(box, "passenger", "libapache2-mod-passenger")
    box.write("/var/www/shop/public/robots.txt", "")
    box.write("/var/www/shop/config.ru", "run ->(env) { sleep 0.1; [200, {}, ['done']] }\n")
    box.write("/etc/apache2/conf-enabled/offline.conf", PASSENGER_OFFLINE)
    box.write(SITE, VIRTUAL_HOST.format("    DocumentRoot /var/www/shop/public\n"))
