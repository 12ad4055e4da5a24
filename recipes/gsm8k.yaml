# GSM8K on a 360M model, evaluated on 512 test problems. For one GPU.
model_name_or_path: HuggingFaceTB/SmolLM2-360M-Instruct
dataset_name: openai/gsm8k
dataset_config: main
dataset_split: train
# So small a model seldom marks its answer, so its last number is graded. `rlvr-entropy eval` is stricter.
reward_funcs: [last_number_reward]

eval_sets:
  gsm8k: {name: openai/gsm8k, config: main, split: test, limit: 512, reward: last_number_reward}
eval_on_start: true
eval_every: 100
per_device_eval_batch_size: 256

max_steps: 250
learning_rate: 1.0e-5
lr_scheduler_type: constant
# A step is 16 problems with 8 completions each.
num_generations: 8
per_device_train_batch_size: 16
gradient_accumulation_steps: 8
max_completion_length: 224
