format: 1
description: A machine of 1 GiB or less, where every worker counts.

page_cache_share: 0.08
php_children_per_cpu: 4
# Here swap is what stands between a burst and the OOM killer.
swappiness: 30
