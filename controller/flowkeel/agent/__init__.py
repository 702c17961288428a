"""The agent: runs one server's routers for the controller. It decides nothing."""
