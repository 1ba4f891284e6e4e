# QAtten (Yang et al., 2020).
name: qatten
learner: q_learner
mac: basic_mac
agent: rnn
mixer: qatten
