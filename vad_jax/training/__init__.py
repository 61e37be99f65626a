"""One training loop and one evaluator for every family."""
