"""Speed measurements beside PyTorch. See docs/performance.md."""
