"""What a running server is doing: its workers, its sockets and the kernel's counters."""
