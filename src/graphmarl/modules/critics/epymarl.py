"""EPyMARL's critics. Each is an MLP with two hidden layers on concatenated inputs."""

import torch
from torch import Tensor, nn

from graphmarl.components import Component
from graphmarl.data.batch import Batch
from graphmarl.envs.base import EnvInfo
from graphmarl.modules.critics.central import CentralSettings
from graphmarl.modules.layers.linear import Linear


class MLPCriticSettings(CentralSettings):
    critic_shared: bool = True
    """Whether all agents share one critic network."""
    critic_agent_id: bool = True
    """Whether the critic reads the agent's index."""


class CentralMLPCriticSettings(MLPCriticSettings):
    critic_obs: bool = False
    """Whether the critic reads observations as well as the state."""
    critic_last_actions: bool = False
    """Whether the critic reads the actions of the previous step."""


class MLPCritic(Component, nn.Module):
    """Maps `input_size` features and the agent's index to `n_outputs`. A subclass is built with `(settings, info)`."""

    Settings: type[MLPCriticSettings] = CentralMLPCriticSettings

    def __init__(self, settings: MLPCriticSettings, info: EnvInfo, input_size: int, n_outputs: int = 1) -> None:
        super().__init__()
        self.n_agents, self.n_actions, self._reads_id = info.n_agents, info.n_actions, settings.critic_agent_id
        input_size, width = input_size + self._reads_id * info.n_agents, settings.critic_hidden_dim
        self.networks = nn.ModuleList(
            nn.Sequential(
                nn.Linear(input_size, width), nn.ReLU(), Linear(width, width, relu=True), Linear(width, n_outputs)
            )
            for _ in range(1 if settings.critic_shared else info.n_agents)
        )
        self.outer_layer_names = tuple(
            f"networks.{index}.{layer}" for index in range(info.n_agents) for layer in (0, 3)
        )

    def compute_outputs(self, inputs: list[Tensor]) -> Tensor:
        """Return [step, agent, n_outputs], from [step, agent, feature] inputs and shared [step, feature] ones."""
        if self._reads_id:
            inputs = [*inputs, self.create_identity_matrix(inputs[0]).expand(len(inputs[0]), -1, -1)]
        rows = torch.cat([x if x.dim() == 3 else x[:, None].expand(-1, self.n_agents, -1) for x in inputs], dim=2)
        if len(self.networks) == 1:
            return self.networks[0](rows)
        return torch.stack([network(x) for network, x in zip(self.networks, rows.unbind(1), strict=True)], dim=1)

    def create_identity_matrix(self, like: Tensor) -> Tensor:
        """Return the [agent, agent] identity on the device of `like`."""
        return torch.eye(self.n_agents, device=like.device)

    def encode_actions(self, actions: Tensor) -> Tensor:
        """Return the [step, agent, action] one-hots of [step, agent] `actions`. NO_ACTION gives zeros."""
        return (actions[..., None] == torch.arange(self.n_actions, device=actions.device)).float()


class StateValueCritic(MLPCritic):
    """A critic whose `forward(batch)` returns [step, agent] state values."""


class IndependentCritic(StateValueCritic):
    """`ac_critic`: V(own observation, index)."""

    Settings = MLPCriticSettings

    def __init__(self, settings: MLPCriticSettings, info: EnvInfo) -> None:
        super().__init__(settings, info, info.obs_size)

    def forward(self, batch: Batch) -> Tensor:
        return self.compute_outputs([batch.observations.obs]).squeeze(2)


class CentralValueCritic(StateValueCritic):
    """`cv_critic`: V(state, all observations, all last actions, index)."""

    def __init__(self, settings: CentralMLPCriticSettings, info: EnvInfo) -> None:
        agent_size = settings.critic_obs * info.obs_size + settings.critic_last_actions * info.n_actions
        super().__init__(settings, info, info.state_size + info.n_agents * agent_size)
        self.settings = settings

    def forward(self, batch: Batch) -> Tensor:
        inputs = [batch.state]
        if self.settings.critic_obs:
            inputs.append(batch.observations.obs.flatten(1))
        if self.settings.critic_last_actions:
            inputs.append(self.encode_actions(batch.observations.last_actions).flatten(1))
        return self.compute_outputs(inputs).squeeze(2)


class CounterfactualCritic(MLPCritic):
    """`coma_critic`: Q(state, own observation, the others' actions, all last actions, index) of each own action."""

    def __init__(self, settings: CentralMLPCriticSettings, info: EnvInfo) -> None:
        action_size = (1 + settings.critic_last_actions) * info.n_agents * info.n_actions
        input_size = info.state_size + settings.critic_obs * info.obs_size + action_size
        super().__init__(settings, info, input_size, info.n_actions)
        self.settings = settings

    def forward(self, state: Tensor, obs: Tensor, actions: Tensor, last_actions: Tensor) -> Tensor:
        """As `COMACritic.forward`."""
        is_other = 1 - self.create_identity_matrix(state)[..., None]
        inputs = [state, obs] if self.settings.critic_obs else [state]
        inputs.append((self.encode_actions(actions)[:, None] * is_other).flatten(2))
        if self.settings.critic_last_actions:
            inputs.append(self.encode_actions(last_actions).flatten(1))
        return self.compute_outputs(inputs)


class JointActionCritic(MLPCritic):
    """`maddpg_critic`: Q(state, own observation, own last action, joint action, index)."""

    def __init__(self, settings: CentralMLPCriticSettings, info: EnvInfo) -> None:
        action_size = (settings.critic_last_actions + info.n_agents) * info.n_actions
        super().__init__(settings, info, info.state_size + settings.critic_obs * info.obs_size + action_size)
        self.settings = settings

    def forward(self, batch: Batch, joint_actions: Tensor) -> Tensor:
        """Return [step, agent] values of one-hot [step, agent * action] or [step, agent, agent * action] actions."""
        inputs = [batch.state, batch.observations.obs] if self.settings.critic_obs else [batch.state]
        if self.settings.critic_last_actions:
            inputs.append(self.encode_actions(batch.observations.last_actions))
        return self.compute_outputs([*inputs, joint_actions]).squeeze(2)
