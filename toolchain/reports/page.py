"""Renders HTML pages. Templates extend page.html.j2, and every value is escaped."""

import jinja2

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("toolchain.reports"),
    undefined=jinja2.StrictUndefined,
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render_page(template: str, *, title: str, **context: object) -> str:
    """Render `templates/<template>.html.j2` with `title` and the variables in `context`."""
    return _ENVIRONMENT.get_template(f"{template}.html.j2").render(context, title=title)
