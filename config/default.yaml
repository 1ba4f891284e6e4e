# Run-wide settings. Each component (agent, mixer, ...) brings its own keys and defaults: see
# docs/configuration.md, or add print_config to a command.

runner: parallel
mac: basic_mac
learner: q_learner

t_max: 10000
test_interval: 2000
test_nepisode: 20
test_greedy: true
log_interval: 2000
runner_log_interval: 2000
learner_log_interval: 2000

seed: null
use_cuda: false
cuda_graphs: false
threads: null
overlap: false

local_results_path: results
save_model: false
save_model_interval: 2000000
checkpoint_seconds: 240
use_tensorboard: false
use_wandb: false
wandb_team: null
wandb_project: null
wandb_mode: offline
wandb_save_model: false
checkpoint_path: ""
load_step: 0
evaluate: false
save_replay: false
label: default_label
