"""Middleboxes as a service: tenants, points of presence and redirection. docs/provider.md is the manual."""
