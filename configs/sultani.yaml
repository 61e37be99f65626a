# The baseline of Sultani, Chen and Shah (CVPR 2018), as its code runs.
family: mil
steps: 20000
learning_rate: 0.01
hidden: [512, 32]
dropout: 0.6
dropout_per: segment
all_pairs: true
within: 0.0
weight_decay: 0.001
squared_decay: true
score_clips: true
