"""Checks rule files, and converts those of iptables and nftables to Flowkeel's own format."""
