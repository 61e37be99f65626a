"""The recipe and the backbone of the page "Your own method", as files outside the package."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/own-method.md"


def write_files(folder):
    """Saves each snippet that has a title under that name."""
    pattern = r'```python title="(.*?)"\n(.*?)```'
    for name, code in re.findall(pattern, PAGE.read_text("utf-8"), re.DOTALL):
        (folder / name).write_text(code, "utf-8")
    return folder
