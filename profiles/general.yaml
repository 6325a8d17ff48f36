format: 1
description: Any web server. Every other profile starts from these values.

page_cache_share: 0.10
headroom_share: 0.05

threads_per_connection: 1.0
php_share: 0.5
php_children_per_cpu: 6
most_php_children_per_cpu: 64

swappiness: 10
