# "Deep learning based anomaly detection in real-time video", as docs/recipes.md reads it.
family: mil
steps: 10000
batch: 30
learning_rate: 0.001
segments: 32
hidden: [256, 16]
dropout: 0.3
dropout_per: bag
within: 1.0
within_warm_up: 2000
smoothness: 8.0e-5
sparsity: 8.0e-5
weight_decay: 0.01
