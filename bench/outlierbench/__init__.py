"""A Monte-Carlo benchmark suite for state estimation under outliers."""
