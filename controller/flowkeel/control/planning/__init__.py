"""The controller's part in placement: it solves problems, and deploys chains by their plans."""
