"""Chain files: their model, their loading and checking, and the graphs composed from them."""
