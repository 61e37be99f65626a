"""The recipes, installed as `vad_jax.configs`."""
