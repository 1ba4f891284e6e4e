"""A fake StarCraft II executable: it serves the game's protocol on loopback, and the simulator runs the battles.

If the file named by FAKE_STARCRAFT_FAULT contains `crash` or `hang`, the first game to reach its fifth step does that,
and removes the file. FAKE_STARCRAFT_FIRST_LOOP is the game loop at which a game starts. Each launch appends its seed to
the file `launches` in SC2PATH.
"""

import argparse
import contextlib
import os
import pkgutil
import time
from pathlib import Path

import numpy as np
from websockets.sync.server import serve

from graphmarl.envs.smac.records import FIRST_MOVE, FIRST_TARGET, GROUND, MOVE_X, MOVE_Y, NO_OP, STOP
from graphmarl.envs.smac.scenario import load_scenario
from graphmarl.envs.smac.settings import SimulatorSettings
from graphmarl.envs.smac.simulator import SmacSimulator
from graphmarl.envs.smacv2.scenarios import RACES
from graphmarl.envs.smacv2.settings import SmacV2SimulatorSettings
from graphmarl.envs.smacv2.simulator import SmacV2Simulator

ENV_INDICES = np.array([0])
STOCK_TYPES = {"marine": 48, "marauder": 51, "medivac": 54, "zealot": 73, "stalker": 74}
STOCK_TYPES |= {"colossus": 4, "baneling": 9, "spine_crawler": 98, "zergling": 105, "hydralisk": 107}
FIRST_MAP_TYPE = 1970
LAST_GAME_LOOP = 2**19
SMACV2_NAMES = sorted(spec.name for specs in RACES.values() for spec in specs)  # in the order of the map's type ids


class RequestedTeamsSimulator(SmacV2Simulator):
    """A SMACv2 simulator that creates the units it is given, where the base class would sample them."""

    def reset_with_units(self, names, positions):
        """Start an episode with units of the type `names` at the [unit, 2] `positions`, agents first."""
        requests = self.spawn_requests[0]
        requests["x"], requests["y"] = np.array(positions, np.float32).T  # the protocol's precision
        requests["type_bit"] = [self.scenario.unit_names.index(name) for name in names]
        self.reset(ENV_INDICES)

    def _create_units(self, envs):
        self.spawn_units(envs)


class FakeStarCraftServer:
    """Each public method handles the request of its name. A unit's tag is its index plus one."""

    status, step_count, is_respawning = "launched", 0, False
    game_loop = int(os.environ.get("FAKE_STARCRAFT_FIRST_LOOP", "0"))

    def ping(self, _, reply):
        reply.game_version = "fake"

    def create_game(self, request, _):
        with Path(os.environ["SC2PATH"], "launches").open("a") as file:
            print(request.random_seed, file=file)
        map_name, self.seed, self.status = Path(request.local_map.map_path).stem, request.random_seed, "init_game"
        self.is_smacv2, self.creation_commands = map_name == "32x32_flat", []
        if self.is_smacv2:  # it provides the terrain until the first creation commands determine the scenario
            self.simulator = SmacV2Simulator(SmacV2SimulatorSettings(), 1, self.seed)
        else:
            self.simulator = SmacSimulator(SimulatorSettings(map_name=map_name), 1, self.seed)
            self.n_agents, enemies = self.simulator.info.n_agents, load_scenario(map_name).enemies
            self.types = [FIRST_MAP_TYPE + index for index in self.simulator.info.agent_types]
            self.types += [STOCK_TYPES[group.unit] for group in enemies for _ in range(group.size)]

    def join_game(self, _, reply):
        self._respawn_units()
        reply.player_id, self.status = 1, "in_game"

    def data(self, _, reply):
        for type_id in range(FIRST_MAP_TYPE + len(SMACV2_NAMES)):
            reply.units.add(unit_id=type_id)

    def game_info(self, _, reply):
        start, (ground, height, _) = reply.start_raw, self.simulator.terrain
        start.map_size.x = start.map_size.y = 32
        start.playable_area.p0.x = start.playable_area.p0.y = 2
        start.playable_area.p1.x = start.playable_area.p1.y = 30
        start.pathing_grid.bits_per_pixel, start.pathing_grid.data = 1, np.packbits(ground.T == GROUND).tobytes()
        start.terrain_height.bits_per_pixel, start.terrain_height.data = 8, height.T.tobytes()

    def observation(self, _, reply):
        reply.observation.game_loop = self.game_loop
        for index, unit in enumerate(self.units):
            if unit["health"] > 0:
                reply.observation.raw_data.units.add(
                    tag=index + 1,
                    owner=2 if unit["is_enemy"] else 1,
                    unit_type=self.types[index],
                    pos={"x": unit["x"], "y": unit["y"]},
                    health=unit["health"],
                    health_max=unit["max_health"],
                    shield=unit["shield"],
                    shield_max=unit["max_shield"],
                    energy=unit["energy"],
                    weapon_cooldown=0 if unit["hits_left"] == unit["hits"] else max(unit["cooldown"], 0),
                )

    def action(self, request, _):
        actions = np.full((1, self.n_agents), NO_OP)
        for command in (action.action_raw.unit_command for action in request.actions):
            agent = command.unit_tags[0] - 1
            if command.HasField("target_unit_tag"):
                target = command.target_unit_tag - 1
                actions[0, agent] = FIRST_TARGET + (target if target < self.n_agents else target - self.n_agents)
            elif command.HasField("target_world_space_pos"):
                point, unit = command.target_world_space_pos, self.units[agent]
                projections = np.multiply(MOVE_X, point.x - unit["x"]) + np.multiply(MOVE_Y, point.y - unit["y"])
                actions[0, agent] = FIRST_MOVE + projections.argmax()
                self.simulator.rules["move_amount"] = round(projections.max(), 3)
            else:
                actions[0, agent] = STOP
        self.actions = actions

    def step(self, request, _):
        self.step_count += 1
        self.game_loop += request.count
        if self.game_loop >= LAST_GAME_LOOP:
            self.status = "ended"
        if self.step_count == 5 and "FAKE_STARCRAFT_FAULT" in os.environ:
            self._inject_fault(Path(os.environ["FAKE_STARCRAFT_FAULT"]))
        if self.is_respawning:
            self._respawn_units()
        else:
            self.simulator.run_game_loops(ENV_INDICES, self.actions, request.count)
        self.is_respawning = False

    def _respawn_units(self):
        """SMAC's maps recreate their units. SMACv2's has only those of the pending creation commands."""
        if self.creation_commands:
            self._create_smacv2_units()
        elif self.is_smacv2:
            self.units = []
        else:
            self.simulator.reset(ENV_INDICES)
            self.units = self.simulator.units[0]

    def _create_smacv2_units(self):
        commands, self.creation_commands = self.creation_commands, []
        type_names = {type_id: name for name, type_id in STOCK_TYPES.items()}
        type_names |= dict(enumerate(SMACV2_NAMES, FIRST_MAP_TYPE))
        names = [type_names[command.unit_type] for command in commands]
        if not isinstance(self.simulator, RequestedTeamsSimulator):
            self.n_agents = sum(command.owner == 1 for command in commands)
            race = next(race for race, specs in RACES.items() if names[0] in [spec.name for spec in specs])
            settings = SmacV2SimulatorSettings(map_name=f"{race}_{self.n_agents}_vs_{len(names) - self.n_agents}")
            self.simulator = RequestedTeamsSimulator(settings, 1, self.seed)
        self.simulator.reset_with_units(names, [(command.pos.x, command.pos.y) for command in commands])
        self.units = self.simulator.units[0]
        names = [self.simulator.scenario.unit_names[type_bit] for type_bit in self.units["type_bit"]]
        self.types = [FIRST_MAP_TYPE + SMACV2_NAMES.index(name) for name in names[: self.n_agents]]
        self.types += [STOCK_TYPES[name] for name in names[self.n_agents :]]

    def _inject_fault(self, file):
        with contextlib.suppress(FileNotFoundError):
            fault = file.read_text()
            file.unlink()
            time.sleep(600 if fault == "hang" else 0)
            os._exit(1)

    def debug(self, request, _):
        self.creation_commands += [command.create_unit for command in request.debug if command.HasField("create_unit")]
        self.is_respawning = True

    def save_replay(self, _, reply):
        reply.data = b"not a real replay"

    def quit(self, *_):
        os._exit(0)


def handle_requests(connection):
    game, api = FakeStarCraftServer(), pkgutil.resolve_name("s2clientprotocol.sc2api_pb2:")
    while True:
        request = api.Request.FromString(connection.recv(decode=False))  # pysc2 sends binary data in text frames
        name, response = request.WhichOneof("request"), api.Response(id=request.id)
        getattr(response, name).SetInParent()
        getattr(game, name)(getattr(request, name), getattr(response, name))
        response.status = game.status
        connection.send(response.SerializeToString())


if __name__ == "__main__":
    pkgutil.resolve_name("graphmarl.envs.smac.starcraft_protocol:load_protocol_module")()
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False)
    parser.add_argument("-port", type=int)
    with serve(handle_requests, "127.0.0.1", parser.parse_known_args()[0].port, ping_interval=None) as server:
        server.serve_forever()
