"""The controller's part in serving tenants."""
