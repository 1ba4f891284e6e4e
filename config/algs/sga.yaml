# SGA-RL (Wang et al., 2020): PPO with three layers of soft-gated graph attention.
name: sga
learner: ppo_learner
action_selector: multinomial
mac: graph_mac
agent: sga
obs_last_action: false
obs_agent_id: false
