import pytest

from tests.support.serving import ROOT, found, is_quiet, styles, vhost

MODULES = ["deflate", "filter", "setenvif"]


class TestCompression:
    RULE = "compression"

    def test_fires(self, server):
        host = server(ROOT, files=styles(), modules=MODULES)

        assert found(host, self.RULE)[0].risky
        assert b"AddOutputFilterByType DEFLATE text/html" in host.fix(self.RULE).files[0].after

    def test_names_the_missing_modules(self, server):
        (finding,) = found(server(ROOT, files=styles()), self.RULE)

        assert "a2enmod deflate && a2enmod filter" in finding.steps[0]

    def test_quiet(self, server):
        files = {**styles(), "/srv/www/.htaccess": "AddOutputFilterByType DEFLATE text/css\n"}

        assert is_quiet(server(ROOT, files=styles(1)), self.RULE)
        assert is_quiet(server(ROOT, files=files), self.RULE)


class TestCompressionLevel:
    RULE = "compression-level"

    def test_fires(self, server):
        host = server("DeflateCompressionLevel 9\n" + vhost("BrotliCompressionQuality 11\n"))

        assert sorted(host.changes(self.RULE).values()) == ["5", "6"]

    @pytest.mark.parametrize("level", [1, 6])
    def test_quiet(self, server, level):
        assert is_quiet(server(f"DeflateCompressionLevel {level}\n"), self.RULE)


class TestCompressedTypes:
    RULE = "compressed-types"

    @pytest.mark.parametrize(
        "line",
        [
            "AddOutputFilterByType DEFLATE text/css image/jpeg",
            "AddOutputFilterByType BROTLI_COMPRESS application/x-font-woff",
            "AddOutputFilter DEFLATE .css .zip",
            "SetOutputFilter DEFLATE",
        ],
    )
    def test_fires(self, server, line):
        assert found(server(line + "\n", modules=MODULES), self.RULE)[0].evidence[0].line == 1

    @pytest.mark.parametrize(
        "config",
        [
            "AddOutputFilterByType DEFLATE image/svg+xml image/x-icon font/ttf application/wasm\n",
            "SetOutputFilter DEFLATE\nSetEnvIfNoCase Request_URI [.]png$ no-gzip\n",
            "<Files *.js>\nSetOutputFilter DEFLATE\n</Files>\n",
        ],
    )
    def test_quiet(self, server, config):
        assert is_quiet(server(config, modules=MODULES), self.RULE)
