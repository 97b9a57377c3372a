"""Tables, figures, and the papers' claims."""
