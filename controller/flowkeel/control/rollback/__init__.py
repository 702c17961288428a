"""The controller's part of rollback recovery. docs/rollback-node.md has its rules."""
