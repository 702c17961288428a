"""Deploys a private chain: the enterprise's gateway, the tunnels, and what the provider is given."""
