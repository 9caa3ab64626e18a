"""`make screenshot`: draws a real screen of the console as the README's picture. Needs Pillow."""

import re
import sys
import unicodedata

from console_scenes import open_gate, propose_revision
from measure import bench_user
from PIL import Image, ImageColor, ImageDraw, ImageFont
from terminal import Console

# The background, the foreground, then the eight ANSI colours.
DARK = "#1b1e26 #d8dce4 #1b1e26 #f0717a #8fcf7a #e8c268 #6fa8f5 #c88ff0 #5fc9d6 #d8dce4".split()
LIGHT = "#ffffff #24292f #24292f #c4202c #17762f #946200 #0a5fc9 #7d44d6 #12767f #6e7781".split()
WIDTH, HEIGHT, MARGIN = 14, 28, 20
FONTS = [ImageFont.truetype(f"DejaVuSansMono{face}.ttf", 23) for face in ("", "-Bold")]
ARMS = dict(zip("│─╭╮╰╯├┤┬┴┼", "ud lr dr dl ur ul udr udl dlr ulr udlr".split()))
ENDS = {0: range(100), 22: (1, 2), 24: (4,), 27: (7,), 39: range(30, 38)}


def cells(screen):
    """Each character of `tmux capture-pane -e`, with its place and its SGR codes."""
    codes = set()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for change, character in re.findall("\x1b\\[([\\d;]*)m|(.)", line):
            for code in [] if character else [int(part or 0) for part in change.split(";")]:
                codes -= set(ENDS.get(39 if 30 <= code < 38 else code, ()))
                codes.add(code)
            if character:
                yield column, row, character, codes
                column += 2 if unicodedata.east_asian_width(character) in "WF" else 1


def draw_cell(pen, x, y, character, codes, palette):
    paper = ImageColor.getrgb(palette[0])
    ink = ImageColor.getrgb(palette[next((code - 28 for code in codes if 30 <= code < 38), 1)])
    if 2 in codes:
        ink = tuple((3 * a + 2 * b) // 5 for a, b in zip(ink, paper))
    if 7 in codes:
        pen.rectangle((x, y, x + WIDTH - 1, y + HEIGHT - 1), ink)
        ink = paper
    if 4 in codes:
        pen.line((x, y + HEIGHT - 3, x + WIDTH, y + HEIGHT - 3), ink)
    middle = (x + WIDTH // 2, y + HEIGHT // 2)
    edges = dict(u=(middle[0], y), d=(middle[0], y + HEIGHT), l=(x, middle[1]),
                 r=(x + WIDTH, middle[1]))
    for arm in ARMS.get(character, ""):
        pen.line((*sorted([middle, edges[arm]]),), ink, 2)
    if character == "┃":
        pen.line((edges["u"], edges["d"]), ink, 5)
    elif character not in ARMS:
        pen.text((x, y), character, ink, FONTS[1 in codes])


def photograph(console, path, palette=DARK):
    columns, rows = (int(console.variable(f"pane_{side}")) for side in ("width", "height"))
    image = Image.new("RGB", (columns * WIDTH + 2 * MARGIN, rows * HEIGHT + 2 * MARGIN), palette[0])
    pen = ImageDraw.Draw(image)
    for column, row, character, codes in cells(console.screen("-e", "-N")):
        draw_cell(pen, MARGIN + column * WIDTH, MARGIN + row * HEIGHT, character, codes, palette)
    image.quantize(128).save(path, optimize=True)


if __name__ == "__main__":
    with bench_user() as user:
        gate, _ = open_gate(user)
        propose_revision(gate)
        console = Console(user, "--dir", gate.dir, size=(120, 34))
        console.sees("revision 2")
        photograph(console, sys.argv[1])
        console.close()
