"""Saving and resuming, on top of transformers' own, so that a resumed run equals an unbroken one."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import send_to_device
from peft import PeftModel
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from rlvr_entropy.errors import InputError
from rlvr_entropy.loop.logit_scale import restore_norm
from rlvr_entropy.runs.progress import say
from rlvr_entropy.training.adapter import loading, vllm_requests
from rlvr_entropy.training.adapter.rounds import RoundSamplingTrainer
from rlvr_entropy.training.checkpoint import store
from rlvr_entropy.training.checkpoint.hub import withholding_prompts
from rlvr_entropy.training.ranks import from_main, raise_on_all_ranks

# In a folder, since vLLM takes every weights file at a checkpoint's top for the model's.
_UNSCALED_FOLDER, _UNSCALED_FILE = "logit_scale", "unscaled_norm.safetensors"


@contextmanager
def explaining_failed_save(path: Path) -> Iterator[None]:
    """torch and safetensors each report a full disk in their own obscure way."""
    try:
        yield
    except (OSError, RuntimeError, SafetensorError) as error:
        free = shutil.disk_usage(next(place for place in (path, *path.parents) if place.exists())).free
        raise OSError(
            f"could not save {path} with {free / 2**20:,.0f} MiB of disk left: {error}. Earlier "
            "checkpoints are whole; if the disk is full, make room and run the same command again."
        ) from error


class ResumableTrainer(RoundSamplingTrainer):
    def __init__(self, model: Any, reward_funcs: Any, args: Any, *more: Any, **kwargs: Any) -> None:
        loading.keep_kernels_local(args, model, reward_funcs)
        vllm_requests.log_in(args)
        super().__init__(model, reward_funcs, args, *more, **kwargs)
        if self.use_vllm:
            vllm_requests.check_sampling_mask(self.vllm_generation, args)
        loading.allow_idle_vision_tower(self)
        revision = (args.model_init_kwargs or {}).get("revision") if isinstance(model, str) else None
        if revision and isinstance(self.model, PeftModel):  # or the adapter would be loaded on the newest
            self.model.active_peft_config.revision = revision
        self._processor_files = {} if self._is_vlm else loading.processor_files(self.model, revision)

    def saved_state(self) -> dict[str, Any]:
        """JSON values, the same on all ranks, for `load_saved_state`."""
        return {}

    def load_saved_state(self, state: dict[str, Any]) -> None:
        pass

    def save_extras(self, checkpoint: Path) -> None:
        """Write further files. Called on every rank, before the checkpoint is sealed."""
        torch.save(self.rollout_state(), checkpoint / f"rollout_{self.args.process_index}.pt")
        if self.logit_scale is not None and self.args.should_save and not self.is_sharded:
            (checkpoint / _UNSCALED_FOLDER).mkdir()
            save_file(self.logit_scale.unscaled(), checkpoint / _UNSCALED_FOLDER / _UNSCALED_FILE)

    def load_extras(self, checkpoint: Path) -> None:
        """Called on every rank, once the model and the optimizer are loaded."""
        rollout = checkpoint / f"rollout_{self.args.process_index}.pt"
        state = torch.load(rollout, map_location="cpu", weights_only=True)  # it fails on a CPU rank's cpu:0
        self.load_rollout_state(send_to_device(state, self.accelerator.device))
        self._restore_scale(checkpoint)

    def find_checkpoint(self, wanted: str | Path | bool) -> Path:
        """The checkpoint to resume from: the given one, or for True the newest complete one."""
        folder = Path(self.args.output_dir)
        found = from_main(lambda: store.newest_complete(folder)) if wanted is True else Path(str(wanted))
        if found is None:
            raise InputError(f"{self.args.output_dir} holds no complete checkpoint with controller state")
        state = store.check_can_start(found, self.args.learning_rate, self.args.world_size)
        if state.get("sharded", False) != self.is_sharded:
            how = "without" if self.is_sharded else "with"
            raise InputError(
                f"{found} was saved {how} FSDP or DeepSpeed; launch the run as it was launched then"
            )
        return found

    def _save(self, output_dir: str | None = None, state_dict: dict | None = None) -> None:
        super()._save(output_dir, state_dict)
        for name, content in self._processor_files.items() if self.args.should_save else ():
            Path(output_dir or self.args.output_dir, name).write_bytes(content)

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        folder, step = Path(self._get_output_dir(trial=trial)), self.state.global_step
        checkpoint = folder / f"checkpoint-{step}"
        with raise_on_all_ranks(), explaining_failed_save(checkpoint):
            if self.args.should_save:
                shutil.rmtree(checkpoint, ignore_errors=True)
                checkpoint.mkdir(parents=True)
        # In these cases transformers makes collective calls, so a rank that fails can only exit.
        waits = self.is_sharded or self.state.best_global_step
        # It would also delete older checkpoints before this one is sealed.
        limit, self.args.save_total_limit = self.args.save_total_limit, None
        try:
            with nullcontext() if waits else raise_on_all_ranks(), explaining_failed_save(checkpoint):
                super()._save_checkpoint(model, trial)
            with raise_on_all_ranks(), explaining_failed_save(checkpoint):
                self.save_extras(checkpoint)
            # No rank may go on, and perhaps exit, before the seal: a launcher would then kill the rest.
            with raise_on_all_ranks(), explaining_failed_save(checkpoint):
                if self.args.should_save:
                    store.seal(checkpoint, self._sealed_state())
        except OSError:
            shutil.rmtree(checkpoint, ignore_errors=True)
            raise
        finally:
            self.args.save_total_limit = limit
        if self.args.push_to_hub:
            with withholding_prompts():
                super()._push_from_checkpoint(str(checkpoint))
        if self.args.should_save and limit:
            store.delete_old(folder, step, keep=limit, spare=self.state.best_model_checkpoint)

    def push_to_hub(self, *args: Any, **kwargs: Any) -> Any:
        with withholding_prompts():
            return super().push_to_hub(*args, **kwargs)

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        """transformers calls it before our files are written, so `_save_checkpoint` pushes instead."""

    def _sealed_state(self) -> dict[str, Any]:
        return {
            "processes": self.args.world_size,
            "sharded": self.is_sharded,
            "origin": self.args.resume_from_checkpoint and str(self.args.resume_from_checkpoint),
            "learning_rate": self.args.learning_rate,
            "weights_only": self.args.save_only_model,
            **self.saved_state(),
        }

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint is not None:
            self.load_saved_state(store.read_state(Path(checkpoint)) or {})
            self.load_extras(Path(checkpoint))
            # transformers keeps the checkpoint's intervals for logging and saving; the new ones should hold.
            self.state.compute_steps(self.args, self.state.max_steps)
            folder, step = Path(self.args.output_dir), self.state.global_step
            if self.args.should_save and (earlier := store.archive_later(folder, step)):
                say(f"Going back to step {step}. The checkpoints after it are now in {earlier}.")

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        # A tied output head is stored once, as the embedding, and transformers would call it missing.
        tied = getattr(self.model, "all_tied_weights_keys", {})
        missing = [key for key in load_result.missing_keys if key not in tied]
        super()._issue_warnings_after_load(load_result._replace(missing_keys=missing))

    def _load_best_model(self) -> None:
        super()._load_best_model()
        self._restore_scale(Path(self.state.best_model_checkpoint))

    def _restore_scale(self, checkpoint: Path) -> None:
        # A run with no scale has no such file, nor has a sharded one, whose own files never held the scale.
        if saved := next(checkpoint.rglob(_UNSCALED_FILE), None):
            restore_norm(self._policy, load_file(saved))
        self.set_logit_scale((store.read_state(checkpoint) or {})["logit_scale"])

    def _run_epoch(self, *args: Any, **kwargs: Any) -> None:
        # Resumed at its last step, transformers would take one more.
        if self.state.global_step >= self.state.max_steps:
            self.control.should_training_stop = True
        else:
            super()._run_epoch(*args, **kwargs)
