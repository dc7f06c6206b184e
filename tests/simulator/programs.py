"""Small programs for the simulator, from source text."""

from toolchain.simulator import Machine
from toolchain.simulator.cross import find_compiler


def format_function(name, body, frame=32):
    """Return an assembly function. `body` separates instructions by newlines or semicolons."""
    return f".text\n.align 4\n.global {name}\n.type {name}, @function\n{name}:\nentry a1, {frame}\n{body}\nretw\n"


def build_program(directory, *, assembly="", c="", compiler="debian"):
    sources = {directory / "kernel.S": assembly, directory / "program.c": c}
    for path, text in sources.items():
        path.write_text(text)
    find_compiler(compiler).link([path for path, text in sources.items() if text], [], directory / "program.elf")
    return directory / "program.elf"


def load_program(directory, *, assembly="", c="", compiler="debian", **options):
    return Machine(build_program(directory, assembly=assembly, c=c, compiler=compiler), **options)
