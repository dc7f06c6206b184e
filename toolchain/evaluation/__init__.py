"""Model evaluation: data selection, inference, and metrics. docs/evaluation.md defines each metric."""
