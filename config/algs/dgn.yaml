# DGN (Jiang et al., 2020): independent Q-learning over graph attention.
name: dgn
learner: q_learner
mac: graph_mac
agent: dgn
mixer: null
