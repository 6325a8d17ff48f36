"""Configuration and trees that the tests of several rules share."""

ROOT = "DocumentRoot /srv/www\n"


def vhost(text, name="a", port=80):
    return f"<VirtualHost *:{port}>\nServerName {name}\n{text}</VirtualHost>\n"


def styles(count=12, root="/srv/www"):
    return {f"{root}/css/{number}.css": "p {}\n" * 400 for number in range(count)}


def with_images(host, count=6, root="srv/www"):
    """Adds large files that take no disk."""
    (host.root / root).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        with (host.root / root / f"{number}.iso").open("wb") as file:
            file.truncate(50 << 20)
    return host


def profile(host, text):
    (host.root / "own.yaml").write_text(text)
    return str(host.root / "own.yaml")


def found(host, rule_id, **options):
    return [item.finding for item in host.check(rule_id, **options).items]


def is_quiet(host, rule_id, **options):
    plan = host.check(rule_id, **options)
    return not plan.items and not plan.unchecked
