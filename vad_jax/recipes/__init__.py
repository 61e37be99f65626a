"""One file per method: its settings, its model and its loss."""
