"""Users' own data files, and filters run over them."""
