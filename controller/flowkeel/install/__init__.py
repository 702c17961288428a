"""click-install, click-uninstall and flowkeel-handler: one user-level router for each network namespace."""
