"""Write a procedure's record as JSON and as a self-contained page."""

import json
from pathlib import Path
from typing import Any

import jinja2

templates = jinja2.Environment(loader=jinja2.PackageLoader("polypwatch_app"), autoescape=True)


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def write_report(summary: dict[str, Any], stem: Path) -> Path:
    """Writes `stem`.report.json and `stem`.report.html, and returns the page."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{stem}.report.json").write_text(json.dumps(summary, indent=1) + "\n")
    page = Path(f"{stem}.report.html")
    html = templates.get_template("procedure.html").render(clock=clock, **summary)
    page.write_text(html, encoding="utf-8", errors="replace")
    return page
