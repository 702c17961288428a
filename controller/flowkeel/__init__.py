"""Flowkeel's controller, agent, lab and command line."""
