# The recommended recipe. Its settings are the defaults of the family; see docs/recipes.md.
family: top_k
