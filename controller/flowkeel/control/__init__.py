"""The controller: the failover decision, the store, the service that joins them to agents, and the API."""
