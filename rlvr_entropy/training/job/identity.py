"""Which of a recipe's fields define its run. It imports nothing slow."""

_FIELDS = {"max_steps", "num_train_epochs", "report_to", "run_name", "project", "disable_tqdm", "fast_paths"}
_FIELDS |= {"use_cpu", "push_to_hub", "num_completions_to_print", "resume_from_checkpoint"}
_FIELDS |= {
    "experimental_gpu_paths",
    "per_device_eval_batch_size",
    "vllm_group_port",
    "vllm_gpu_memory_utilization",
}
_PREFIXES = ("log_", "logging_", "save_", "eval_", "hub_", "trackio_", "vllm_server_", "ddp_")


def may_differ(field: str) -> bool:
    """Whether a run stays the same run if it changes: it sets length, logging, saving or hardware."""
    return field in _FIELDS or field.startswith(_PREFIXES)
