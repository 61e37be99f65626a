"""Results for people to look at: the page, figures, and video with its score drawn under it."""
