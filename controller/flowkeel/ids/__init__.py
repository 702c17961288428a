"""Intrusion rules, block lists and watermarks, for inspection of encrypted traffic. See docs/dpi.md."""
