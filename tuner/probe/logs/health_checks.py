"""Counts the health checks of known balancers in an access log."""

from __future__ import annotations

from collections import Counter

# The start of each one's User-Agent. HAProxy sends none, so its default request stands for it.
_MARKS = {
    b"ELB-HealthChecker/": "AWS Elastic Load Balancing",
    b"GoogleHC/": "Google Cloud Load Balancing",
    b"kube-probe/": "Kubernetes",
    b"Edge Health Probe": "Azure Front Door",
    b"Load Balancer Agent": "Azure Load Balancer",
    b"Cloudflare-Traffic-Manager/": "Cloudflare Load Balancing",
    b"Envoy/HC": "Envoy",
    b"KeepAliveClient": "keepalived",
    b"OPTIONS / HTTP/1.0": "HAProxy",
}


def count_health_checks(text: bytes) -> Counter[str]:
    """By the balancer's name. One search of all the lines costs far less than parsing an agent."""
    return +Counter({name: text.count(mark) for mark, name in _MARKS.items()})
