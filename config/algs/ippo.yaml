# IPPO (de Witt et al., 2020), as in Yu et al., 2022: MAPPO whose critic does not read the state.
name: ippo
learner: mappo_learner
action_selector: multinomial
mac: basic_mac
agent: mappo_rnn
critic: recurrent_value
critic_state: false
