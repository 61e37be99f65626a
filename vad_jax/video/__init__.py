"""Find, decode and cut videos."""
