"""The summary method of Kim et al. (2007), and its baselines."""
