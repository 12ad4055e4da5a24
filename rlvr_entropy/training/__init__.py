"""The GRPO and PPO trainers, on TRL."""
