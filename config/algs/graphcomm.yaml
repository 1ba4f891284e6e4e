# GraphComm (Shen et al., 2021): QMIX with a relational graph module in the agent.
name: graphcomm
learner: q_learner
mac: graph_mac
agent: graphcomm
mixer: qmix
