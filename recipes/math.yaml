# Train on MATH, and evaluate on MATH-500 and GPQA Diamond. For a GPU with 80 GB.
# GPQA is gated: accept its terms on the Hub and run `hf auth login` first, or remove it from eval_sets.
model_name_or_path: Qwen/Qwen2.5-1.5B-Instruct
dataset_name: DigitalLearningGmbH/MATH-lighteval
dataset_split: train

eval_sets:
  math500: {name: HuggingFaceH4/MATH-500, split: test}
  gpqa: {name: Idavidrein/gpqa, config: gpqa_diamond, split: train}
eval_on_start: true
eval_every: 100
eval_samples: 4
per_device_eval_batch_size: 128

max_steps: 500
learning_rate: 1.0e-6
lr_scheduler_type: constant
num_generations: 8
per_device_train_batch_size: 16
gradient_accumulation_steps: 16
max_completion_length: 1024
