# The recommended recipe: the paper's, on standardised features, with a score for each clip.
family: mil
standardise: true
score_clips: true
