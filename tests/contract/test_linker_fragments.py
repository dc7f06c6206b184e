"""ESP-IDF's linker script generator ignores a mapping that matches nothing, which leaves that code in flash."""

import re
from pathlib import Path

import pytest

FIRMWARE = Path(__file__).parents[2] / "firmware"
MAPPING = re.compile(r"^archive: *lib(\S+)\.a\nentries:\n((?:[ \t]+.*\n)+)", re.MULTILINE)


def find_mapped_objects():
    """Return the (component, object) pairs of every fragment. The object `*` stands for the whole archive."""
    return [
        (component, name)
        for fragment in sorted(FIRMWARE.rglob("*.lf"))
        for component, entries in MAPPING.findall(fragment.read_text())
        for name in re.findall(r"^[ \t]+([\w*]+)", entries, re.MULTILINE)
    ]


def find_component_objects(component):
    """Return the stems of the sources in the `SRC_DIRS` and `SRCS` of ESP-IDF component `component`."""
    [build_file] = FIRMWARE.rglob(f"{component}/CMakeLists.txt")
    arguments = re.search(r"idf_component_register\((.*?)\)", build_file.read_text(), re.DOTALL)[1]
    paths = [
        build_file.parent / word.strip('"')
        for words in re.findall(r"\b(?:SRC_DIRS|SRCS)\s(.*?)(?=\s[A-Z_]{4,}\s|$)", arguments, re.DOTALL)
        for word in words.split()
    ]
    sources = [source for path in paths for source in (path.iterdir() if path.is_dir() else [path])]
    return {source.stem for source in sources if source.suffix in (".c", ".cpp", ".S") and source.is_file()}


def test_every_archive_in_the_fragments_is_parsed():
    fragments = [path.read_text() for path in FIRMWARE.rglob("*.lf")]
    assert len(fragments) >= 2
    assert [len(MAPPING.findall(text)) for text in fragments] == [text.count("[mapping:") for text in fragments]


@pytest.mark.parametrize(("component", "object_name"), find_mapped_objects())
def test_mapped_object_exists_in_its_component(component, object_name):
    if "__" in component:  # downloaded by the component manager
        manifests = "".join(path.read_text() for path in FIRMWARE.rglob("idf_component.yml"))
        assert f"{component.replace('__', '/')}:" in manifests
        assert object_name == "*"
    else:
        assert object_name in {"*", *find_component_objects(component)}
