"""Every dataset layout, read into one list of video records."""
