"""Self-hosted runners, and the containers that they and `--container` use."""
