"""Generates C source from the Jinja templates."""

from pathlib import Path

import jinja2
import numpy as np

from toolchain.compiler.plan import Plan
from toolchain.native.constants import Struct, get_element_type

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("toolchain.compiler"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ENVIRONMENT.filters["element_type"] = get_element_type
_ENVIRONMENT.tests["array"] = lambda value: isinstance(value, np.ndarray)
_ENVIRONMENT.tests["struct"] = lambda value: isinstance(value, Struct)


def render_template(template: str, output_directory: Path, **context: object) -> None:
    """Render `templates/<template>.j2` with `context` to `output_directory/<template>`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / template).write_text(
        _ENVIRONMENT.get_template(f"{template}.j2").render(context), encoding="utf-8"
    )


def write_compiled_network(plan: Plan, output_directory: Path) -> None:
    """Write `plan` as network.c, the source of the `compiled` runtime, which defines `ct_model_init_network`."""
    addresses = {buffer: f"arena + {offset}" for buffer, offset in plan.offsets.items()}
    addresses |= {buffer: f"constant_{index}" for index, buffer in enumerate(plan.constant_buffers)}
    render_template("network.c", output_directory, plan=plan, addresses=addresses)
