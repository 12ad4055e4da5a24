"""Which problems a rollout holds, which of its groups are trained on, and with what advantages."""
