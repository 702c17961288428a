"""The controller's HTTP side: the server, access, the OpenAPI document, metrics and the dashboard."""
