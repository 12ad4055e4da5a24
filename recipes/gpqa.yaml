# Train a LoRA adapter on four fifths of GPQA, and evaluate on the rest, MATH-500 and AIME 2024. For one GPU with
# 80 GB, and vLLM. It follows the recipe `math`, with smaller rollouts for so few problems; the adapter's settings are
# our guess. It has run only with a tiny model and a small batch on a CPU: try --dry-run and --probe first.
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
max_prompt_length: 1024
max_completion_length: 3000

# A rollout is 32 problems with 8 completions each, and gives 2 steps. The run is 50 rollouts.
num_generations: 8
per_device_train_batch_size: 4
gradient_accumulation_steps: 32
steps_per_generation: 64
epsilon_high: 0.28
max_steps: 100
learning_rate: 1.0e-5
lr_scheduler_type: constant

use_vllm: true
vllm_mode: colocate
vllm_gpu_memory_utilization: 0.45
vllm_max_model_length: 8192

eval_sets:
  gpqa: {name: Idavidrein/gpqa, config: gpqa_main, split: "train[80%:]"}
  math500: {name: HuggingFaceH4/MATH-500, split: test, limit: 100}
  aime24: {name: HuggingFaceH4/aime_2024, split: train, samples: 32}
eval_on_start: true
eval_every: 20
eval_samples: 4
per_device_eval_batch_size: 64
