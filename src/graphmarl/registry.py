"""One registry type for every role. Built-in parts are imported only when chosen."""

import pkgutil
from collections.abc import Callable, Iterator
from typing import Any

from graphmarl.errors import ConfigError, make_unknown_name_error


class Registry:
    """The parts that can fill one role, by name."""

    def __init__(self, role: str, **built_in: str) -> None:
        self.role = role
        self._parts: dict[str, type | str] = {name: f"graphmarl.{path}" for name, path in built_in.items()}

    def register[Class: type](self, name: str) -> Callable[[Class], Class]:
        """A class decorator that makes a part available under `name`."""

        def add(part: Class) -> Class:
            if self.spelling(name) in self._parts:
                raise ConfigError(f"The {self.role} name {name!r} is already taken.")
            self._parts[name] = part
            return part

        return add

    def spelling(self, name: Any) -> Any:
        """A registered name as it was registered, whatever its letter case. Anything else is returned as it is."""
        return next((known for known in self if known.lower() == str(name).lower()), name)

    def __getitem__(self, name: str) -> Any:
        if name not in self._parts:
            raise make_unknown_name_error(self.role, name, self)
        part = self._parts[name]
        return pkgutil.resolve_name(part) if isinstance(part, str) else part

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)


ENVIRONMENTS = Registry(
    "environment",
    sc2="envs.smac.starcraft_env:StarCraftEnv",
    sc2sim="envs.smac.simulator:SmacSimulator",
    sc2v2="envs.smacv2.starcraft_env:StarCraft2V2Env",
    sc2v2sim="envs.smacv2.simulator:SmacV2Simulator",
    gymma="envs.gymma.adapter:GymmaEnv",
    formation="envs.particle.formation:Formation",
    pettingzoo="envs.pettingzoo.adapter:PettingZooEnv",
)
RUNNERS = Registry("runner", parallel="runners.parallel:ParallelRunner", episode="runners.parallel:EpisodeRunner")
LEARNERS = Registry(
    "learner",
    q_learner="learners.q_learner:QLearner",
    qtran_learner="learners.qtran:QTranLearner",
    coma_learner="learners.coma:COMALearner",
    ppo_learner="learners.ppo:PPOLearner",
    mappo_learner="learners.mappo:MAPPOLearner",
    maddpg_learner="learners.maddpg:MADDPGLearner",
    epymarl_ppo_learner="learners.forks.epymarl_ppo:EPyMARLPPOLearner",
    epymarl_maddpg_learner="learners.forks.epymarl_maddpg:EPyMARLMADDPGLearner",
    pymarl2_ppo_learner="learners.forks.pymarl2_ppo:PyMARL2PPOLearner",
)
CONTROLLERS = Registry(
    "controller", basic_mac="controllers.basic:BasicController", graph_mac="controllers.graph:GraphController"
)
ACTION_SELECTORS = Registry(
    "action selector",
    epsilon_greedy="controllers.selectors:EpsilonGreedy",
    multinomial="controllers.selectors:Multinomial",
)
AGENTS = Registry(
    "agent",
    rnn="modules.agents.rnn:RNNAgent",
    mlp="modules.agents.mlp:MLPAgent",
    rnn_ns="modules.agents.non_shared:NonSharedRNNAgent",
    mlp_ns="modules.agents.non_shared:NonSharedMLPAgent",
    pymarl2_rnn="modules.agents.pymarl2_rnn:PyMARL2RNNAgent",
    graphcomm="modules.agents.graphcomm:GraphCommAgent",
    dgn="modules.agents.dgn:DGNAgent",
    gat="modules.agents.gat:GATAgent",
    sga="modules.agents.sga:SGAAgent",
    transfer="modules.agents.transfer:TransferAgent",
    hpn_rnn="modules.agents.hpn:HPNAgent",
    tarmac_rnn="modules.agents.tarmac:TarMACAgent",
    commnet_rnn="modules.agents.commnet:CommNetAgent",
    mappo_rnn="modules.agents.mappo:MAPPOAgent",
)
MIXERS = Registry(
    "mixer",
    vdn="modules.mixers.vdn:VDNMixer",
    qmix="modules.mixers.qmix:QMixer",
    qatten="modules.mixers.qatten:QAttenMixer",
    dmaq="modules.mixers.dmaq:DMAQMixer",
    qtran_base="modules.mixers.qtran:QTranNetworks",
)
CRITICS = Registry(
    "critic",
    value="modules.critics.value:ValueCritic",
    recurrent_value="modules.critics.recurrent:RecurrentCritic",
    coma="modules.critics.central:COMACritic",
    maddpg="modules.critics.central:MADDPGCritic",
    ac_critic="modules.critics.epymarl:IndependentCritic",
    cv_critic="modules.critics.epymarl:CentralValueCritic",
    coma_critic="modules.critics.epymarl:CounterfactualCritic",
    maddpg_critic="modules.critics.epymarl:JointActionCritic",
    pymarl2_critic="modules.critics.pymarl2:AgentCritic",
)

# A setting with one of these names chooses a part, whose own settings then become config keys.
ROLES = {
    "env": ENVIRONMENTS,
    "runner": RUNNERS,
    "learner": LEARNERS,
    "mac": CONTROLLERS,
    "action_selector": ACTION_SELECTORS,
    "agent": AGENTS,
    "mixer": MIXERS,
    "critic": CRITICS,
}
