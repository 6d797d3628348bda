"""What belongs where: Bayesian networks of scenes and their objects."""
