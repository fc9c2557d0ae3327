"""A bar for each workload: our speed as a multiple of the best other engine's."""

from html import escape

ROW, LEFT, BARS, RIGHT = 26, 100, 400, 190


def bars(speeds):
    """SVG, from each workload's speed and the engine that it is measured against."""
    scale = BARS / max(1, *(speed for speed, _ in speeds.values()))
    width, height, level = LEFT + BARS + RIGHT, ROW * (len(speeds) + 1), LEFT + scale
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
    for row, (workload, (speed, peer)) in enumerate(speeds.items()):
        top, end = ROW * row + 5, LEFT + speed * scale
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 14}" text-anchor="end">{escape(workload)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{end - LEFT:.0f}" height="18" fill="#3b7dbf"/>',
            f'<text x="{end + 6:.0f}" y="{top + 14}">{speed:.1f} times {escape(peer)}</text>',
        ]
    parts += [
        f'<path d="M{level:.0f} 0V{height - ROW + 4}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{level:.0f}" y="{height - 7}" text-anchor="middle">the best peer</text>',
    ]
    size = f'width="{width}" height="{height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
