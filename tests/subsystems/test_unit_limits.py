import subprocess

from tests.support.advice import Server
from tests.support.programs import require

UNIT = "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/bin/true\n"
LOGS = "".join(f"CustomLog /l/{number}.log common\n" for number in range(1000))


def test_systemd_accepts_the_limits_drop_in(tmp_path):
    files = {
        "/etc/httpd/conf/httpd.conf": "LoadModule mpm_event_module m.so\n" + LOGS,
        "/etc/systemd/system/httpd.service": UNIT.replace("/bin/true", "/usr/sbin/httpd"),
    }
    host = Server(tmp_path, files=files)
    for path in (tmp_path / "etc/apache2").iterdir():
        path.unlink()
    (file,) = host.fix("open-files").files
    unit, drop_in = tmp_path / "etc/systemd/system/httpd.service", tmp_path / file.path[1:]
    unit.write_text(UNIT)

    def complaints():
        argv = [require("systemd-analyze"), "verify", unit]
        return subprocess.run(argv, capture_output=True, text=True, check=False).stderr

    assert "httpd.service" not in complaints()
    drop_in.write_bytes(file.after + b"LimitNOFILE=many\n")  # It does read the drop-in.
    assert drop_in.name in complaints()
