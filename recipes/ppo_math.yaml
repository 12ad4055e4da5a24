# PPO on MATH with a critic of its own, evaluated on MATH-500. For one or more GPUs with 80 GB, under DDP.
algorithm: ppo
model_name_or_path: Qwen/Qwen2.5-1.5B-Instruct
dataset_name: DigitalLearningGmbH/MATH-lighteval
dataset_split: train

eval_sets:
  math500: {name: HuggingFaceH4/MATH-500, split: test}
eval_on_start: true
eval_every: 100
eval_samples: 4
per_device_eval_batch_size: 128

critic: model
critic_learning_rate: 2.0e-6
critic_warmup_steps: 50

max_steps: 1050
learning_rate: 1.0e-6
lr_scheduler_type: constant
max_completion_length: 1024
# On each GPU a step is 128 completions, one for each problem, sampled 64 at a time. Beside two models and their
# optimizers, each row can take a quarter of a GB while the longest problem is read.
per_device_train_batch_size: 8
gradient_accumulation_steps: 16
steps_per_generation: 8
