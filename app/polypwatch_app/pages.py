"""The templates of the self-contained pages that commands write."""

import jinja2

templates = jinja2.Environment(loader=jinja2.PackageLoader("polypwatch_app"), autoescape=True)
