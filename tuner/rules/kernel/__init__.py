"""Rules on the kernel: Linux, FreeBSD, Solaris and illumos."""
