"""Makes the pictures of docs/command-line.md, with the commands that the page shows.

Usage: make_pictures.py [FOLDER]
It needs scikit-image, for its sample images.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

SIZE = (288, 192)
COMMANDS = """
filter cat.jpg blurred.jpg --kernel gaussian:2.5
filter cat.jpg sharpened.jpg --kernel sharpen
filter cat.jpg edges.jpg --kernel sobel-x
filter cat.jpg embossed.jpg --kernel -2,-1,0;-1,1,1;0,1,2
add rocket.jpg galaxies.jpg added.jpg
blend cat.jpg rocket.jpg blended.jpg --amount 0.6
filter horse.png soft-horse.png --kernel gaussian:3
composite horse.png rocket.jpg composited.jpg --offset 80,10
composite soft-horse.png rocket.jpg softened.jpg --offset 80,-25
"""


def save_inputs(folder: Path) -> None:
    photographs = {
        "cat": data.chelsea(),
        "rocket": data.rocket(),
        "galaxies": data.hubble_deep_field()[:384, :576],
    }
    for name, pixels in photographs.items():
        Image.fromarray(pixels).resize(SIZE).save(folder / f"{name}.jpg", quality=90)
    # What is transparent is black underneath, so a careless blur would show a dark fringe.
    is_horse = np.pad(~data.horse()[::4, ::4], 12)
    Image.fromarray(is_horse[:, :, None] * np.uint8([255, 200, 60, 255])).save(folder / "horse.png")


def main(destination: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_inputs(Path(folder))
        for command in COMMANDS.strip().splitlines():
            subprocess.run(
                [sys.executable, "-m", "hotloop", *command.split()], cwd=folder, check=True
            )
        destination.mkdir(parents=True, exist_ok=True)
        for picture in Path(folder).iterdir():
            shutil.copy(picture, destination)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "pictures")
