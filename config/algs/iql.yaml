# Independent Q-learning (Tan, 1993).
name: iql
learner: q_learner
mac: basic_mac
agent: rnn
mixer: null
