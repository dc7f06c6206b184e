"""The kinds of model that the pipeline trains. Each package implements toolchain.training.recipe.Recipe."""
