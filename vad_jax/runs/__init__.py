"""The run folder, and everything that writes or opens one."""
