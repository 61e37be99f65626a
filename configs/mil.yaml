# The recommended recipe: the paper's, on standardised features, with a score for each clip.
family: mil
standardise: true
score_clips: true
# Eq. 7 wants a normal segment in every anomalous video, and a short clip often has none.
within: 0.0
# Standardised features are learnt sooner.
steps: 2000
