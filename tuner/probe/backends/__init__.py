"""The programs behind the local sockets that Apache proxies to."""
