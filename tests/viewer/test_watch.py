import re

import numpy as np
import pytest
from PIL import Image

import graphmarl
from graphmarl.cli.main import main
from graphmarl.envs.scene import Body, Scene
from graphmarl.training.run import build_evaluation_config
from graphmarl.viewer.camera import compute_overview, compute_views
from graphmarl.viewer.drawing import FIELD_SIZE, GROUND_COLOR, HEADER_HEIGHT, MARGIN, build_animation
from graphmarl.viewer.recording import EpisodeRecording, RecordedStep, record_episode
from graphmarl.viewer.shapes import Box, Disc
from tests.helpers import get_tiny_settings


def train_run(directory, algorithm, env, **overrides):
    settings = get_tiny_settings(algorithm) | {"t_max": 100, "local_results_path": directory} | overrides
    return graphmarl.train(algorithm, env, settings, quiet=True)


def record_run(run, **overrides):
    return record_episode(build_evaluation_config(run, {"test_nepisode": 1} | overrides))


@pytest.mark.parametrize(("algorithm", "delay"), [("sga", 0), ("transfer", 0), ("graphcomm", 0), ("sga", 2)])
def test_attention_matches_the_graph_of_the_evaluation_episode(tmp_path, algorithm, delay):
    run = train_run(tmp_path, algorithm, "formation", env_args={"scenario": "c"}, message_delay=delay)
    episode, test = record_run(run), graphmarl.evaluate(run, 1, quiet=True).record["result"]
    assert len(episode.steps) - 1 == test["test_ep_length_mean"]
    assert f"return {test['test_return_mean']:.2f}" in episode.outcome
    for step, recorded in enumerate(episode.steps):
        positions = np.array([(body.x, body.y) for body in episode.steps[max(step - delay, 0)].scene.bodies[:6]])
        distances = np.linalg.norm(positions[:, None] - positions, axis=2)
        is_sender = (distances <= (0.6 if step >= delay else 0)) & (distances.argsort().argsort() <= 2)
        assert recorded.attention.sum(axis=1) == pytest.approx(1, abs=1e-5)
        assert ((recorded.attention > 0) == is_sender).all()
    roles = [body.role for body in episode.steps[-1].scene.bodies]
    assert roles == ["agent"] * 6 + ["obstacle"] * 2 + ["slot"] * 6


def test_battle_scene_has_unit_types_health_and_shots(tmp_path):
    steps = record_run(train_run(tmp_path, "qmix", "sc2sim", env_args={"map_name": "MMM", "heuristic_ai": True})).steps
    unit_types = [body.kind for body in steps[0].scene.bodies]
    assert sorted(unit_types[:10]) == sorted(unit_types[10:]) == ["marauder"] * 2 + ["marine"] * 7 + ["medivac"]
    assert steps[0].attention is None
    first_damage = next(index for index, step in enumerate(steps) if any(body.health < 1 for body in step.scene.bodies))
    first_shot = next(index for index, step in enumerate(steps) if any(body.target for body in step.scene.bodies))
    assert first_damage - first_shot in (0, 1)


def test_watch_writes_a_frame_for_each_step_as_a_gif_or_a_page(tmp_path, capsys):
    run = train_run(tmp_path, "graphcomm", "sc2sim", name="<script>x</script>")
    assert main(["watch", str(run.folder)]) == main(["watch", str(run.folder), f"--out={tmp_path}/new/a.HTML"]) == 0
    n_frames = int(re.search(r"(\d+) steps", capsys.readouterr().out)[1]) + 1
    with Image.open(run.folder / "episode.gif") as gif:
        assert (gif.n_frames, gif.convert("RGB").getpixel((0, 0))) == (n_frames, (255, 255, 255))
    page = (tmp_path / "new" / "a.HTML").read_text()
    assert (page.count("<g>"), page.count("<script>"), f'max="{n_frames - 1}"' in page) == (n_frames, 1, True)
    assert [directory.name for directory in (tmp_path / "sacred").iterdir()] == ["1"]
    assert main(["watch", str(run.folder), "--out=a.mp4"]) == main(["watch", str(run.folder), "--env-config=sc2"]) == 2
    assert re.search(r"\.gif or \.html.*--env-config=sc2sim", capsys.readouterr().err, re.DOTALL)


def test_camera_follows_a_clustered_team_and_keeps_its_targets_in_view():
    def build_scene(step):
        agents = [
            Body("agent", step + index, 10, 0.5, health=1, target=3 if step == 20 else None) for index in range(3)
        ]
        return Scene([*agents, Body("enemy", 40, 10, 0.5, health=1), Body("agent", 0, 0, 0.5, health=0)])

    scenes = [build_scene(step) for step in range(30)]
    views = compute_views(scenes)
    for step, (scene, view) in enumerate(zip(scenes, views, strict=True)):
        for body in scene.bodies[: 4 if step == 20 else 3]:
            assert view.left < body.x < view.left + view.side
            assert view.bottom < body.y < view.bottom + view.side
    assert views[10].side < compute_overview(scenes).side / 4


def test_zoomed_frame_separates_touching_units_and_draws_terrain_in_place():
    blocked = np.zeros((32, 32), bool)
    blocked[16:] = True
    scene = Scene([Body("agent", x, 16, 0.5, health=1) for x in (15.5, 16.5)], blocked)
    (shapes,) = build_animation(EpisodeRecording("title", "won", [RecordedStep(scene, None)])).frames
    first, second, *_ = (shape for shape in shapes if isinstance(shape, Disc))
    assert second.x - first.x > 4 * first.radius
    ground = next(shape for shape in shapes if isinstance(shape, Box) and shape.fill == GROUND_COLOR)
    assert ground[:4] == pytest.approx((MARGIN, HEADER_HEIGHT, FIELD_SIZE / 2, FIELD_SIZE), abs=1.01)
