format: 1
description: A PHP application, where any connection may need a PHP worker.

php_share: 1.0
