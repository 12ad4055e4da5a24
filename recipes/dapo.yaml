# DAPO as published (arXiv 2503.14476), on a 7B base model in place of the paper's 32B. For 8 GPUs with 80 GB:
#   accelerate launch --config_file recipes/accelerate/fsdp2.yaml -m rlvr_entropy train dapo
# The weight decay and the limit on sampling come from verl's script for the paper, and the number of rollouts from
# its script for a 7B model. Our verifier takes the place of the paper's.
# It has run only with a tiny model and a small batch on a CPU. Try it with --dry-run and --probe first.
model_name_or_path: Qwen/Qwen2.5-7B
dataset_name: BytedTsinghua-SIA/DAPO-Math-17k
dataset_split: train
max_prompt_length: 2048

# The paper has no entropy control. For ours, add --entropy_controller auto.
entropy_controller: none

# Right and wrong are 2 apart, as the paper's 1 and -1 are. Only they decide which groups are kept.
reward_funcs: [answer_reward, overlong_penalty]
reward_weights: [2.0, 1.0]
overlong_buffer: 4096
max_completion_length: 20480
dynamic_sampling: true
dynamic_sampling_limit: 30
success_reward: answer_reward

loss_type: dapo
epsilon: 0.2
epsilon_high: 0.28
beta: 0.0

# On 8 GPUs a rollout is 512 problems with 16 completions each, and gives 16 steps. The run is 200 rollouts.
num_generations: 16
per_device_train_batch_size: 1
gradient_accumulation_steps: 64
steps_per_generation: 1024
max_steps: 3200
learning_rate: 1.0e-6
lr_scheduler_type: constant_with_warmup
warmup_steps: 320
weight_decay: 0.1
save_steps: 16

use_vllm: true
vllm_mode: colocate
vllm_gpu_memory_utilization: 0.6
vllm_enable_sleep_mode: true
vllm_max_model_length: 22528
vllm_importance_sampling_correction: false

eval_sets:
  aime24: {name: BytedTsinghua-SIA/AIME-2024, split: train, samples: 32, top_p: 0.7}
eval_on_start: true
eval_every: 80
