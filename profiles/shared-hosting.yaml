format: 1
description: Many sites whose owners write their own .htaccess files.

headroom_share: 0.10
shared_hosting: true
