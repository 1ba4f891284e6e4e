"""The papers' results: GraphComm's Table 1 (Shen et al., 2021) and SGA-RL's Tables I to IV (Wang et al., 2020)."""

METHOD_NAMES = {
    "graphcomm": "GraphComm",
    "qmix": "QMIX",
    "qatten": "QAtten",
    "vdn": "VDN",
    "qtran": "QTRAN",
    "dgn": "DGN",
    "iql": "IQL",
    "coma": "COMA",
    "coma_gat": "COMA-GAT",
    "sga": "SGA-RL",
    "transfer": "TRANSFER",
    "maddpg": "MADDPG",
    "qplex": "QPLEX",
    "hpn": "HPN",
    "mappo": "MAPPO",
    "ippo": "IPPO",
    "tarmac": "TarMAC",
    "commnet": "CommNet",
}
PAPER_ENVIRONMENTS = ("sc2", "sc2sim", "formation")
FIGURE_3_MAPS = ("MMM2", "8m_vs_9m")
TABLE_NUMBERS = {"a": "I", "b": "II", "c": "III", "d": "IV"}

_WIN_RATES = {  # in the order of METHOD_NAMES
    "MMM2": (0.83, 0.65, 0.49, 0.05, 0.01, 0.13, 0.03, 0.00, 0.00),
    "8m_vs_9m": (0.90, 0.71, 0.84, 0.83, 0.47, 0.39, 0.24, 0.03, 0.03),
    "3s5z_vs_3s6z": (0.08, 0.04, 0.03, 0.01, 0.00, 0.00, 0.00, 0.00, 0.00),
    "6h_vs_8z": (0.09, 0.04, 0.04, 0.00, 0.00, 0.00, 0.00, 0.00, 0.00),
    "3s5z": (0.94, 0.90, 0.89, 0.48, 0.03, 0.03, 0.06, 0.01, 0.01),
    "MMM": (0.99, 0.97, 0.99, 0.98, 0.45, 0.78, 0.63, 0.39, 0.25),
}
_FORMATION_METRICS = ("test_success_mean", "test_ep_length_mean", "test_step_reward_mean", "test_collision_mean")
_FORMATIONS = {  # SGA-RL, TRANSFER, MADDPG
    "a": ((1.0, 11.24, -0.48, 0.0), (0.987, 13.52, -0.63, 0.026), (0.0, 60.0, -1.52, 0.258)),
    "b": ((1.0, 14.36, -0.62, 0.02), (0.826, 24.68, -1.78, 0.102), (0.0, 100.0, -4.06, 0.384)),
    "c": ((1.0, 11.24, -0.53, 0.0), (0.926, 15.26, -0.84, 0.048), (0.0, 80.0, -2.78, 0.304)),
    "d": ((0.978, 20.60, -0.87, 0.034), (0.734, 44.20, -1.78, 0.102), (0.0, 120.0, -4.06, 0.406)),
}

TASKS = (*_WIN_RATES, *_FORMATIONS)
PAPER_VALUES = {  # by task, method and metric
    (task, method, "test_battle_won_mean"): rate
    for task, rates in _WIN_RATES.items()
    for method, rate in zip(METHOD_NAMES, rates, strict=False)
} | {
    (task, method, metric): value
    for task, rows in _FORMATIONS.items()
    for method, row in zip(("sga", "transfer", "maddpg"), rows, strict=True)
    for metric, value in zip(_FORMATION_METRICS, row, strict=True)
}
