"""The CPU simulator: a kernel's own source, built for the host with every access checked."""
