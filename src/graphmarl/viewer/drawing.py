"""From a recorded episode to shapes: the field on the left, and the attention weights on the right."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphmarl.envs.scene import Body, Scene
from graphmarl.viewer.camera import View, compute_overview, compute_views
from graphmarl.viewer.recording import EpisodeRecording, RecordedStep
from graphmarl.viewer.shapes import Animation, Box, Disc, Line, Shape, Text

MARGIN, HEADER_HEIGHT, FOOTER_HEIGHT, FIELD_SIZE, MATRIX_SIZE, OVERVIEW_SIZE = 16, 44, 40, 520, 300, 96  # pixels
TEXT_COLOR, MUTED_COLOR, GROUND_COLOR, WALL_COLOR, WHITE = "#1c1c1c", "#666666", "#f6f5f1", "#c9c6bd", "#ffffff"
LINK_COLOR, SHOT_COLOR, HEALTH_COLOR, SHIELD_COLOR = "#7a3fb0", "#ee7733", "#119955", "#33bbee"
_FILL_COLORS = {
    "agent": ("#0077bb", "#1d3f8f", "#009988"),
    "enemy": ("#cc3311", "#7d1a1a", "#e0557f"),
    "obstacle": ("#333333",),
}
_HEIGHT = HEADER_HEIGHT + FIELD_SIZE + FOOTER_HEIGHT
_MAX_NUMBERED_AGENTS, _MAX_LABELED_AGENTS = 12, 32  # for the values in the matrix, and the indices along its edges
_MIN_LINK_WEIGHT = 0.02
_MIN_RADIUS, _MIN_NUMBERED_RADIUS, _MAX_FULL_RADIUS = 2.5, 6, 8  # pixels
_LAST_LEGEND_ENTRY_WIDTH = 64
_EPISODE_SECONDS, _MAX_FRAME_SECONDS, _MIN_FRAME_SECONDS = 8.0, 0.4, 0.12

type _Colors = Mapping[tuple[str, str], str]  # by role and unit type


class _Viewport(NamedTuple):
    """A view of the world, drawn in a square of `size` pixels whose top left corner is (`x`, `y`)."""

    view: View
    x: float
    y: float
    size: float

    @property
    def scale(self) -> float:
        return self.size / self.view.side

    def to_pixels(self, x: float, y: float) -> tuple[float, float]:
        return self.x + (x - self.view.left) * self.scale, self.y + self.size - (y - self.view.bottom) * self.scale

    def clip_box(self, left: float, bottom: float, right: float, top: float, color: str) -> Iterator[Box]:
        """The visible part of a rectangle in world coordinates, if there is one."""
        corner = np.array([self.x, self.y])
        start, end = np.clip([self.to_pixels(left, top), self.to_pixels(right, bottom)], corner, corner + self.size)
        if (end > start).all():
            yield Box(start[0], start[1], end[0] - start[0], end[1] - start[1], color)


def build_animation(episode: EpisodeRecording) -> Animation:
    scenes = [step.scene for step in episode.steps]
    bodies = [body for scene in scenes for body in scene.bodies]
    colors, has_attention = _assign_colors(bodies), episode.steps[0].attention is not None
    legend, last_index = list(_draw_legend(bodies, colors, has_attention)), len(scenes) - 1
    panel_width = (MATRIX_SIZE if has_attention else OVERVIEW_SIZE) + 3 * MARGIN
    width = max(FIELD_SIZE + 2 * MARGIN + panel_width, round(legend[-1].x) + _LAST_LEGEND_ENTRY_WIDTH)
    overview = _Viewport(compute_overview(scenes), FIELD_SIZE + 4 * MARGIN, HEADER_HEIGHT, OVERVIEW_SIZE)
    ground = _find_ground(scenes[0])
    frames = []
    for index, (step, view) in enumerate(zip(episode.steps, compute_views(scenes), strict=True)):
        field = _Viewport(view, MARGIN, HEADER_HEIGHT, FIELD_SIZE)
        status = f"step {index} of {last_index}" + (f": {episode.outcome}" if index == last_index else "")
        frames.append(
            [
                *_draw_terrain(field, ground),
                *_draw_bodies(field, step, colors),
                *_draw_field_mask(width),
                *_draw_terrain(overview, ground),
                *_draw_overview(overview, view, step.scene, colors),
                *_draw_attention_matrix(step.attention),
                Text(width - MARGIN, HEADER_HEIGHT / 2, status, 13, MUTED_COLOR, "end"),
            ]
        )
    overlay = [Text(MARGIN, HEADER_HEIGHT / 2, episode.title, 16, TEXT_COLOR, "start"), *legend]
    frame_seconds = min(max(_EPISODE_SECONDS / len(frames), _MIN_FRAME_SECONDS), _MAX_FRAME_SECONDS)
    return Animation(episode.title, width, _HEIGHT, frames, overlay, frame_seconds)


def _assign_colors(bodies: Sequence[Body]) -> _Colors:
    return {
        (role, unit_type): colors[index % len(colors)]
        for role, colors in _FILL_COLORS.items()
        for index, unit_type in enumerate(sorted({body.kind for body in bodies if body.role == role}))
    }


def _find_ground(scene: Scene) -> list[tuple[int, int, int, int]] | None:
    """Rectangles (left, bottom, right, top) that cover the walkable cells. None if the scene has no terrain."""
    if scene.blocked is None:
        return None
    rectangles: list[tuple[int, int, int, int]] = []
    open_rectangles: dict[tuple[int, int], int] = {}  # the left edge, by bottom and top
    for x, column in enumerate([*~scene.blocked, np.zeros(1, bool)]):
        edges = np.flatnonzero(np.diff(column, prepend=False, append=False)).tolist()
        spans = set(zip(edges[::2], edges[1::2], strict=True))
        for bottom, top in sorted(open_rectangles.keys() - spans):
            rectangles.append((open_rectangles.pop((bottom, top)), bottom, x, top))
        open_rectangles = dict.fromkeys(spans, x) | open_rectangles
    return rectangles


def _draw_terrain(viewport: _Viewport, ground: Sequence[tuple[int, int, int, int]] | None) -> Iterator[Shape]:
    yield Box(viewport.x, viewport.y, viewport.size, viewport.size, GROUND_COLOR if ground is None else WALL_COLOR)
    overlap = 1 / viewport.scale  # one pixel, which hides the seams
    for left, bottom, right, top in ground or ():
        yield from viewport.clip_box(left, bottom, right + overlap, top, GROUND_COLOR)


def _draw_field_mask(width: int) -> Iterator[Shape]:
    """White boxes over whatever extends beyond the field."""
    yield Box(0, 0, width, HEADER_HEIGHT, WHITE)
    yield Box(0, HEADER_HEIGHT + FIELD_SIZE, width, FOOTER_HEIGHT, WHITE)
    yield Box(0, 0, MARGIN, _HEIGHT, WHITE)
    yield Box(MARGIN + FIELD_SIZE, 0, width - MARGIN - FIELD_SIZE, _HEIGHT, WHITE)


def _draw_overview(overview: _Viewport, view: View, scene: Scene, colors: _Colors) -> Iterator[Shape]:
    """The whole episode's area, with the part that the field shows."""
    right, top = view.left + view.side, view.bottom + view.side
    yield from overview.clip_box(view.left, view.bottom, right, top, _set_alpha(MUTED_COLOR, 0.2))
    for body in scene.bodies:
        if body.role != "slot" and body.health != 0:
            radius = max(body.radius * overview.scale, 1.5)
            yield Disc(*overview.to_pixels(body.x, body.y), radius, colors[body.role, body.kind])


def _draw_legend(bodies: Sequence[Body], colors: _Colors, has_attention: bool) -> Iterator[Shape]:
    x, y = MARGIN + 5.0, _HEIGHT - FOOTER_HEIGHT / 2
    markers = [(_format_unit_type(*key), Disc(0, y, 5, color)) for key, color in colors.items()]
    if any(body.role == "slot" for body in bodies):
        markers.append(("slot", Disc(0, y, 5, None, MUTED_COLOR)))
    for name, marker in markers:
        yield from (marker._replace(x=x), Text(x + 9, y, name, 11, TEXT_COLOR, "start"))
        x += 26 + 6 * len(name)
    has_shots = any(body.target is not None for body in bodies)
    for name, color, is_shown in (("shot", SHOT_COLOR, has_shots), ("attention", LINK_COLOR, has_attention)):
        if is_shown:
            yield from (Line(x - 5, y, x + 7, y, color, 2), Text(x + 11, y, name, 11, TEXT_COLOR, "start"))
            x += 28 + 5.6 * len(name)


def _draw_bodies(field: _Viewport, step: RecordedStep, colors: _Colors) -> Iterator[Shape]:
    bodies = step.scene.bodies
    positions = [field.to_pixels(body.x, body.y) for body in bodies]
    radii = [_compute_radius(body, field.scale) for body in bodies]
    for body, position, radius in zip(bodies, positions, radii, strict=True):
        if body.role == "slot":
            yield Disc(*position, radius, None, MUTED_COLOR)
        elif body.health == 0:
            yield Disc(*position, 0.6 * radius, _set_alpha(colors[body.role, body.kind], 0.13))
    for body, position in zip(bodies, positions, strict=True):
        if body.target is not None:
            color = HEALTH_COLOR if bodies[body.target].role == body.role else SHOT_COLOR
            yield Line(*position, *positions[body.target], color, 1.5)
    if step.attention is not None:
        yield from _draw_links(step.attention, positions)
    living = [index for index, body in enumerate(bodies) if body.role != "slot" and body.health != 0]
    for index in living:
        yield Disc(*positions[index], radii[index], colors[bodies[index].role, bodies[index].kind], WHITE)
        if bodies[index].role == "agent" and radii[index] >= _MIN_NUMBERED_RADIUS:
            yield Text(*positions[index], str(index), min(round(1.25 * radii[index]), 13), WHITE)
    for index in living:
        yield from _draw_bars(bodies[index], *positions[index], radii[index])


def _compute_radius(body: Body, scale: float) -> float:
    """Units with health grow more slowly than the zoom, so that links show between those that touch."""
    radius = max(body.radius * scale, _MIN_RADIUS)
    return radius if body.health is None else min(radius, _MAX_FULL_RADIUS * (radius / _MAX_FULL_RADIUS) ** 0.35)


def _draw_links(attention: np.ndarray, positions: Sequence[tuple[float, float]]) -> Iterator[Shape]:
    """Each link has two halves. The width of a half is the attention of the agent at its end to the other."""
    for receiver, sender in np.argwhere(attention > _MIN_LINK_WEIGHT):
        if receiver != sender:
            weight, (x, y), (far_x, far_y) = float(attention[receiver, sender]), positions[receiver], positions[sender]
            yield Line(
                x, y, (x + far_x) / 2, (y + far_y) / 2, _set_alpha(LINK_COLOR, 0.15 + 1.5 * weight), 0.5 + 8 * weight
            )


def _draw_bars(body: Body, x: float, y: float, radius: float) -> Iterator[Shape]:
    for row, (fraction, color) in enumerate([(body.health, HEALTH_COLOR), (body.shield, SHIELD_COLOR)], 1):
        if fraction is not None:
            yield Box(x - radius, y - radius - 3.5 * row, 2 * radius, 2.5, WALL_COLOR)
        if fraction:
            yield Box(x - radius, y - radius - 3.5 * row, 2 * radius * fraction, 2.5, color)


def _draw_attention_matrix(attention: np.ndarray | None) -> Iterator[Shape]:
    if attention is None:
        return
    agent_count = len(attention)
    left, top = FIELD_SIZE + 4 * MARGIN, HEADER_HEIGHT + FIELD_SIZE - MATRIX_SIZE - 24
    center, side = left + MATRIX_SIZE / 2, MATRIX_SIZE / agent_count
    yield Text(center, top - 52, "Attention", 14, TEXT_COLOR)
    yield Text(center, top - 33, "of each row's agent to each column's", 11, MUTED_COLOR)
    yield Text(center, top + MATRIX_SIZE + 16, "mean over layers and heads", 11, MUTED_COLOR)
    yield Box(left, top, MATRIX_SIZE, MATRIX_SIZE, GROUND_COLOR)
    for agent in range(0, agent_count, math.ceil(agent_count / _MAX_LABELED_AGENTS)):
        font_size, offset = 11 if agent_count <= _MAX_NUMBERED_AGENTS else 8, (agent + 0.5) * side
        yield Text(left + offset, top - 10, str(agent), font_size, MUTED_COLOR)
        yield Text(left - 6, top + offset, str(agent), font_size, MUTED_COLOR, "end")
    for receiver, sender in np.argwhere(attention > 0).tolist():
        weight, x, y = float(attention[receiver, sender]), left + sender * side, top + receiver * side
        yield Box(x, y, side, side, _set_alpha(LINK_COLOR, math.sqrt(weight)))
        if agent_count <= _MAX_NUMBERED_AGENTS:
            color = WHITE if weight > 0.4 else TEXT_COLOR
            yield Text(x + side / 2, y + side / 2, f"{weight:.2f}".removeprefix("0"), 10, color)


def _format_unit_type(role: str, unit_type: str) -> str:
    return f"{'enemy ' if role == 'enemy' else ''}{unit_type.replace('_', ' ')}" or role


def _set_alpha(color: str, alpha: float) -> str:
    return f"{color}{round(255 * min(alpha, 1)):02x}"
