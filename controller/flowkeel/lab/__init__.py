"""A whole deployment in network namespaces on one machine. `flowkeel.lab.api.Lab` is the way in."""
