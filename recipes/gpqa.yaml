# Train a LoRA adapter on four fifths of GPQA, and evaluate on the rest and on MATH-500. For a GPU with 80 GB.
# GPQA is gated: accept its terms on the Hub and run `hf auth login` first, or name your own CSV file.
# Diamond is a subset of this config, so a model trained here has no valid Diamond score.
model_name_or_path: Qwen/Qwen2.5-7B-Instruct
dtype: bfloat16
use_peft: true
lora_r: 16
lora_target_modules: all-linear

dataset_name: Idavidrein/gpqa
dataset_config: gpqa_main
dataset_split: "train[:80%]"

eval_sets:
  gpqa: {name: Idavidrein/gpqa, config: gpqa_main, split: "train[80%:]"}
  math500: {name: HuggingFaceH4/MATH-500, split: test, limit: 100}
eval_on_start: true
eval_every: 25
eval_samples: 4
per_device_eval_batch_size: 64

max_steps: 100
learning_rate: 1.0e-5
lr_scheduler_type: constant
num_generations: 8
per_device_train_batch_size: 8
gradient_accumulation_steps: 16
max_completion_length: 1024
