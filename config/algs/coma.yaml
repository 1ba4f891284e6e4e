# COMA (Foerster et al., 2018).
name: coma
learner: coma_learner
mac: basic_mac
agent: rnn
action_selector: multinomial
epsilon_start: 0.5
epsilon_finish: 0.01
epsilon_anneal_time: 100000
