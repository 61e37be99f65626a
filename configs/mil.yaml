# The recommended recipe. Its settings are the defaults of its class; see docs/recipes.md.
family: top_k
