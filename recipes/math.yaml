# Train on MATH, and evaluate on MATH-500, AIME 2024 and GPQA Diamond. For one GPU with 80 GB, and vLLM.
# Lengths, batches and the rate are those of Dr. GRPO's scripts (arXiv 2503.20783), and clip-higher is DAPO's
# (arXiv 2503.14476). It has run only with a tiny model and a small batch on a CPU: try --dry-run and --probe first.
# GPQA is gated: accept its terms on the Hub and run `hf auth login` first, or remove it from eval_sets.
model_name_or_path: Qwen/Qwen2.5-1.5B-Instruct
dataset_name: DigitalLearningGmbH/MATH-lighteval
dataset_split: train
max_prompt_length: 1024
max_completion_length: 3000

# A rollout is 128 problems with 8 completions each, and gives 8 steps. The run is 100 rollouts.
num_generations: 8
per_device_train_batch_size: 8
gradient_accumulation_steps: 16
steps_per_generation: 128
epsilon_high: 0.28
max_steps: 800
learning_rate: 1.0e-6
lr_scheduler_type: constant

use_vllm: true
vllm_mode: colocate
vllm_gpu_memory_utilization: 0.35
vllm_max_model_length: 8192

eval_sets:
  math500: {name: HuggingFaceH4/MATH-500, split: test}
  aime24: {name: HuggingFaceH4/aime_2024, split: train, samples: 32}
  gpqa: {name: Idavidrein/gpqa, config: gpqa_diamond, split: train}
eval_on_start: true
eval_every: 160
eval_samples: 4
per_device_eval_batch_size: 128
