"""The daemons of a site's gateway and of a point of presence."""
