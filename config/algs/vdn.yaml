# Value decomposition networks (Sunehag et al., 2017).
name: vdn
learner: q_learner
mac: basic_mac
agent: rnn
mixer: vdn
