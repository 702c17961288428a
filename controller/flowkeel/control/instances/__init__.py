"""Functions with several active instances: how many there are, and which of them share state."""
